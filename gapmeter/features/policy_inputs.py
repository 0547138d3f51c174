"""Turns the arguments of the features that run a policy into policies, conditions and a runner."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.core.errors import InputError
from gapmeter.core.files import PathLike
from gapmeter.core.settings import Section, read_settings
from gapmeter.core.spelling import command, option
from gapmeter.core.user_code import load_named
from gapmeter.features.inputs import Globs, Values, as_globs, as_parameters
from gapmeter.rollout.conditions import (
    BUILT_IN,
    PARAMETER_GROUPS,
    SETTING,
    Distribution,
    canonical_name,
    override,
    parse_assignment,
    parse_conditions,
)
from gapmeter.rollout.fitted_values import Recentering, means_of, restore_fit_for
from gapmeter.rollout.policy import Policy, Senses
from gapmeter.rollout.policy_file import read_policy
from gapmeter.rollout.runner import TrialInputs
from gapmeter.rollout.sampling import Sampler
from gapmeter.rollout.torch_network import SUFFIXES
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.file import read_context
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.randomization.results import Randomization

AnyPolicy = PathLike | Policy | Callable[[Senses], Floats]
OneSource = PathLike | Mapping[str, Any] | Sampler
AnyConditions = OneSource | Sequence[OneSource]


def load_policy(policy: AnyPolicy, *, network: Callable[[Floats], Floats] | None = None) -> Policy:
    """Read a policy's TOML description, or `FILE.py:NAME`; or wrap a function of Senses.

    `network` maps (trials, observations) to (trials, actions), in place of the file's network.
    """
    if isinstance(policy, str | os.PathLike):
        text = os.fspath(policy)
        if ".py:" in text:
            policy = load_named(text, "POLICY")
            # Or `success` would pool the outcomes of all that have no name.
            if isinstance(policy, Policy) and policy.name == Policy.name:
                policy = replace(policy, name=text.rpartition(":")[2])
        elif text.lower().endswith((".onnx", ".py", ".yaml", ".yml", *SUFFIXES)):
            drafts = command("init-policy", function="init_policy")
            cure = f"Name a TOML file that describes the network, which {drafts} drafts"
            cure += ", or FILE.py:NAME"
            raise InputError(text, "is not a whole policy", cure)
        else:
            return read_policy(Path(text), network)
    if network is not None:
        raise InputError("network", "needs a description", "Pass a policy's TOML file with it")
    if isinstance(policy, Policy):
        return policy
    return Policy(policy, name=getattr(policy, "__name__", "policy"))


def load_trial_inputs(
    robot: Robot,
    policy: AnyPolicy | Sequence[AnyPolicy],
    params: Values | None,
    conditions: AnyConditions,
) -> TrialInputs:
    """Load everything for a runner, and adjust fitted values to the policies' gains."""
    policies = _load_policies(policy)
    if robot.base is None and robot.mechanism.free_links:
        robot = robot.with_base("free")
    parameters, stated, samplers = as_parameters(params), dict[str, Distribution](), list[Sampler]()
    for source in map(_from_randomize, _as_list(conditions)):
        own = {} if callable(source) else _conditions(source)
        if means := _fitted_means(source, own):
            robot, restored = restore_fit_for(policies, robot, means)
            recentering = Recentering(means.values, restored.values)
            own = recentering.conditions(own)
            source = recentering.sampler(source) if callable(source) else source
            if params is None and means.fitted_under:
                fixed = {n: v for n, v in restored.values.items() if n in means.fitted_under.stated}
                parameters = Parameters(fixed, None, means.source)
        stated = override(stated, own)
        samplers += [source] if callable(source) else []
    robot, parameters = restore_fit_for(policies, robot, parameters)
    return TrialInputs(robot, policies, parameters, stated, samplers)


def _load_policies(given: AnyPolicy | Sequence[AnyPolicy]) -> list[Policy]:
    """Policies that share a name are numbered."""
    policies = [load_policy(policy) for policy in _as_list(given)]
    if not policies:
        raise InputError("policy", "none was given", "Name a policy's TOML file")
    names = [policy.name for policy in policies]
    return [
        replace(policy, name=f"{policy.name} {number}") if names.count(policy.name) > 1 else policy
        for number, policy in enumerate(policies, 1)
    ]


def _fitted_means(source: OneSource, conditions: dict[str, Distribution]) -> Parameters | None:
    if isinstance(source, Randomization):
        return source.params
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        context = read_context(read_settings(Path(source)))
        return Parameters(means_of(conditions), None, str(source), context) if context else None
    return None


def engines_named(sim: Globs) -> list[str]:
    return list(dict.fromkeys(find_engine(name).name for name in as_globs(sim) or ["mujoco"]))


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _from_randomize(source: OneSource) -> OneSource:
    """Resolve a folder that `randomize` or `widen` wrote to its ranges or its flow."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if (path / "flow.toml").is_file() or path.name == "flow.toml":
        from gapmeter.features.widen.flow import Flow

        return Flow.load(path)
    return path / "ranges.toml" if path.is_dir() else source


def read_ranges(source: PathLike | Mapping[str, Any]) -> dict[str, Distribution]:
    """Conditions, which may be in the folder that `randomize` wrote."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return _conditions(Path(source) / "ranges.toml" if is_folder else source)  # type: ignore[arg-type]


def _conditions(source: PathLike | Mapping[str, Any]) -> dict[str, Distribution]:
    if isinstance(source, Mapping):
        return parse_conditions(Section("conditions", "", _as_toml(source)))
    if isinstance(source, str) and "=" in source and not Path(source).is_file():
        name, distributions = parse_assignment(source, option("conditions", source, flag="set"))
        if len(distributions) > 1:
            cure = "Write a range as LOW:HIGH and decimals with a point; a list is for "
            cure += option("sweep")
            raise InputError(distributions[0].where, "gives several values", cure)
        return {name: distributions[0]}
    file = read_settings(Path(source))
    tables = [key for key in file.entries if key.lower() == "conditions"]
    if not tables and "parameters" in file:
        raise InputError(
            source, "holds parameters, not conditions", f"Give it as {option('params')}"
        )
    if not tables:
        return parse_conditions(file)
    groups = {name.partition(".")[0] for name in (*BUILT_IN, *PARAMETER_GROUPS, SETTING)}
    for key in file.entries:
        if key in tables[1:] or canonical_name(key).lower().partition(".")[0] in groups:
            raise file.error(key, f"stands outside [{tables[0]}]", "Move it under that heading")
    return parse_conditions(file.section(tables[0]))


def _as_toml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_toml(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
