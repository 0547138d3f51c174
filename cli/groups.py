"""The options that mean the same in every command, by the library's keywords."""

from pathlib import Path

from gapmeter.cli.keywords import Keywords, many, one, only, switch, word
from gapmeter.core.errors import InputError

ENGINES = "mujoco|pybullet|dart|physx|warp"
SIMULATION, FITTING = "Simulation", "Fitting"


def _assigned(texts: list[str] | None) -> list[str] | None:
    for text in texts or ():
        if "=" not in text:
            raise InputError(f"--set {text}", "has no value", "Write it as latency=0.02")
    return texts


PARAMS = {
    "params": one(Path, "--params", "FILE", "Parameters, such as a fit's params.toml or folder.")
}
SEED = {"seed": one(int, "--seed", "N", "Of all that is left to chance; by default 0.")}
SCORING = {
    "horizon": one(float, "--horizon", "SECONDS", "T; by default the whole run or window."),
    "norm": word("--norm", "l2|linf|l1|rms", "The norm over joints; by default l2."),
}
REPLAY = {
    "sim": one(str, "--sim", ENGINES, "The engine; by default mujoco.", SIMULATION),
    "base": one(str, "--base", "fixed|free", "Hold the base, or let it float.", SIMULATION),
    "hung": many(str, "--hung", "GLOB", "Hold a free base in the runs so named.", SIMULATION),
    "window": one(
        float, "--window", "SECONDS", "Restart from the measured state this often.", SIMULATION
    ),
    "start": one(float, "--start", "SECONDS", "Skip each run up to this time.", SIMULATION),
    "end": one(float, "--end", "SECONDS", "Stop each run at this time.", SIMULATION),
    "joints": many(str, "--joints", "GLOB", "Score only these joints.", SIMULATION),
    "kp": one(float, "--kp", "N·m/rad", "Stiffness, for logs that hold none.", SIMULATION),
    "kd": one(float, "--kd", "N·m·s/rad", "Damping gain, for logs that hold none.", SIMULATION),
    "timestep": one(
        float, "--timestep", "SECONDS", "The step; by default a stable one is chosen.", SIMULATION
    ),
    "allow": many(str, "--allow", "KIND|all", "Only warn of this finding in a log.", SIMULATION),
    "workers": one(int, "--workers", "N", "Cores to use; by default all.", SIMULATION),
    "scheduler": one(
        str, "--scheduler", "ADDRESS", "Run on this dask cluster, which you trust.", SIMULATION
    ),
}
SIGNAL = {
    "signal": word(
        "--signal", "position|torque|both", "What to compare; torque if a log has no commands."
    ),
    "cutoff": one(float, "--cutoff", "Hz", "Of the torques' filter; by default it suits each run."),
}
FRAMES = {"frames": many(str, "--frame", "NAME", "Also give this link's or site's error, in mm.")}
BASE = only(REPLAY, "base")
STEPPING = only(REPLAY, "timestep", "workers", "scheduler")
SEVERAL_ENGINES = {"sim": many(str, "--sim", ENGINES, "By default mujoco.", SIMULATION)}
HOLDOUT = {
    "holdout": many(Path, "--holdout", "RUN", "One or more to score, and never to fit on.", FITTING)
}
SPACE = {
    "free": many(str, "--free", "GLOB", "Only these, such as 'joint.*.damping'.", FITTING),
    "fix": many(str, "--fix", "GLOB", "Keep these as they are.", FITTING),
    "space": one(Path, "--space", "FILE", "Parameters to free, with bounds and ties.", FITTING),
}
BUDGET = {
    "max_evaluations": one(int, "--max-evaluations", "N", "Candidates for each fit.", FITTING),
    "max_seconds": one(float, "--max-seconds", "SECONDS", "The longest for each fit.", FITTING),
}
SEARCH = {
    **HOLDOUT,
    **SPACE,
    "loss": word("--loss", "rmse|robust|delta", "What to minimise; usually rmse.", FITTING),
    "model_choice": switch("--no-model-choice", "Try no richer structures.", FITTING),
    **BUDGET,
    "resume": switch("--resume", "Go on from where an interrupted fit stopped.", FITTING),
}
TRIAL_SECONDS = {
    "seconds": one(float, "--seconds", "SECONDS", "Of a trial; by default min_duration, or 10.")
}


def conditions(panel: str | None = None) -> Keywords:
    text = "Set a condition, or draw it from LOW:HIGH."
    return {
        "conditions": many(Path, "--conditions", "FILE", "On top of the task's own.", panel),
        "assignments": many(str, "--set", "NAME=VALUE", text, panel, callback=_assigned),
    }
