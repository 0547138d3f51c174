"""`init_policy`: drafts a policy.toml."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from gapmeter.core.errors import InputError
from gapmeter.core.files import Output, PathLike, check_suffix
from gapmeter.core.names import listing
from gapmeter.core.settings import Section
from gapmeter.core.toml_document import plain_path
from gapmeter.features.init_policy import isaac_lab, legged_gym, mjlab
from gapmeter.features.init_policy.description import Description, as_document
from gapmeter.features.init_policy.result import PolicyDraft
from gapmeter.features.init_policy.yaml_file import read_yaml
from gapmeter.features.inputs import load_robot
from gapmeter.rollout.binding import BoundPolicy
from gapmeter.rollout.onnx_network import read_metadata
from gapmeter.rollout.policy_file import read_policy
from gapmeter.rollout.torch_network import SUFFIXES, check_is_torchscript
from gapmeter.simulators.model.robot import Robot

# Each kind of YAML file, by keys that tell it from the others.
_KINDS = {
    "deployment": ("kps", "default_angles", "num_obs"),
    "descriptors": ("articulations",),
    "env": ("decimation",),
    "agent": ("num_steps_per_env",),
}
_SOURCES = "a deployment YAML of legged_gym, or Isaac Lab's IO_descriptors.yaml or params/env.yaml"


def init_policy(
    robot: PathLike | Robot,
    files: PathLike | Iterable[PathLike],
    *,
    out: PathLike = "policy.toml",
    overwrite: bool = False,
) -> PolicyDraft:
    """Draft a policy.toml from an export of legged_gym, mjlab or Isaac Lab.

    Args:
        files: The network, and the trainer's YAML files. A TorchScript file is not loaded.
    """
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    out, output = Path(out), Output("init-policy", overwrite)
    output.check(check_suffix(out, (".toml",)))
    networks = [path for path in paths if path.suffix.lower() in (".onnx", *SUFFIXES)]
    if len(networks) != 1:
        problem = f"hold {len(networks)} networks"
        raise InputError("the files", problem, "Name one ONNX or TorchScript (.pt) file")
    network, loaded = networks[0], load_robot(robot)
    is_onnx = network.suffix.lower() == ".onnx"
    if not is_onnx:
        check_is_torchscript(network)
    found, notes = _by_kind(path for path in paths if path != network)
    description = _describe(network, read_metadata(network) if is_onnx else {}, found, loaded)
    if "agent" in found:
        description.action.entries["clip"] = found["agent"].optional_number("clip_actions")
    sources = listing(path.name for path in paths)
    document = as_document(description, plain_path(network, out.parent), sources)
    output.write_text(out, str(document))
    try:  # A function in a TorchScript network's place keeps it from being run.
        BoundPolicy(read_policy(out, None if is_onnx else abs), loaded)
    except InputError as error:
        notes.append(f"it cannot run yet. {error}")
    return PolicyDraft(out, str(document), tuple(document.guesses), tuple(notes))


def _by_kind(paths: Iterable[Path]) -> tuple[dict[str, Section], list[str]]:
    found: dict[str, Section] = {}
    notes = []
    for path in paths:
        file = read_yaml(check_suffix(path, (".yaml", ".yml")))
        kind = next((kind for kind, keys in _KINDS.items() if file.entries.keys() & keys), None)
        if kind in found:
            raise InputError(path, f"is of the same kind as {found[kind].source}", "Name one")
        if kind:
            found[kind] = file
        else:
            notes.append(f"{path} is not used, as it is no kind of file that gapmeter knows")
    return found, notes


def _describe(
    network: Path, metadata: Mapping[str, str], found: dict[str, Section], robot: Robot
) -> Description:
    env, descriptors = found.get("env"), found.get("descriptors")
    if "deployment" in found:
        return legged_gym.describe(found["deployment"], robot)
    if "observation_names" in metadata:
        return mjlab.describe(str(network), metadata, env, robot.mechanism)
    if env and "mujoco" not in env.section("sim"):
        return isaac_lab.from_env(env, descriptors, robot.mechanism)
    if descriptors:
        return isaac_lab.from_descriptors(descriptors)
    cure = f"Name {_SOURCES} too; or from mjlab, the ONNX file that training wrote"
    raise InputError(network, "nothing says what it observes", cure)
