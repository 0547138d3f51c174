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
from gapmeter.core.user_code import load_named
from gapmeter.features.inputs import Globs, Values, as_globs, as_parameters, load_robot
from gapmeter.rollout.conditions import (
    NAMED,
    PARAMETER_GROUPS,
    SETTING,
    Distribution,
    canonical,
    overlaid,
    parse_assignment,
    parse_conditions,
)
from gapmeter.rollout.fitted_values import Recentring, means_of, restore_for
from gapmeter.rollout.policy import Policy, Senses
from gapmeter.rollout.policy_file import read_policy
from gapmeter.rollout.runner import Runner, TrialOptions
from gapmeter.rollout.sampling import Sampler
from gapmeter.simulators.engines.registry import find_engine
from gapmeter.simulators.model.robot import Robot
from gapmeter.simulators.parameters.file import read_context
from gapmeter.simulators.parameters.layout import Parameters
from gapmeter.sysid.randomization.results import Randomization
from gapmeter.tasks.task import read_task

AnyPolicy = PathLike | Policy | Callable[[Senses], Floats]
OneSource = PathLike | Mapping[str, Any] | Sampler
AnyConditions = OneSource | Sequence[OneSource]


def load_policy(policy: AnyPolicy, *, network: Callable[[Floats], Floats] | None = None) -> Policy:
    """Read a policy's TOML description, or `FILE.py:NAME`; or wrap a function of Senses.

    `network` maps (trials, observations) to (trials, actions), in place of the file's ONNX network.
    """
    if isinstance(policy, str | os.PathLike):
        text = os.fspath(policy)
        if ".py:" in text:
            policy = load_named(text, "POLICY")
            # Or `success` would pool the outcomes of all that have no name.
            if isinstance(policy, Policy) and policy.name == Policy.name:
                policy = replace(policy, name=text.rpartition(":")[2])
        elif text.lower().endswith((".onnx", ".py", ".pt", ".pth", ".jit")):
            cure = "Name a TOML file that describes the network (docs/trials.md), or FILE.py:NAME"
            raise InputError(text, "is not a whole policy", cure)
        else:
            return read_policy(Path(text), network)
    if network is not None:
        raise InputError("network", "needs a description", "Pass a policy's TOML file with it")
    if isinstance(policy, Policy):
        return policy
    return Policy(policy, name=getattr(policy, "__name__", "policy"))


def open_runner(
    robot: PathLike | Robot,
    policy: AnyPolicy | Sequence[AnyPolicy],
    task: PathLike,
    params: Values | None,
    conditions: AnyConditions,
    options: TrialOptions,
    base: str | None = None,
) -> Runner:
    """For the verbs that are built on trials."""
    policies = [load_policy(item) for item in _as_list(policy)]
    if not policies:
        raise InputError("policy", "none was given", "Name a policy's TOML file")
    names = [item.name for item in policies]
    policies = [
        replace(item, name=f"{item.name} {number}") if names.count(item.name) > 1 else item
        for number, item in enumerate(policies, 1)
    ]
    loaded, rules = load_robot(robot, base=base), read_task(Path(task))
    loaded, parameters, stated, samplers = trial_inputs(loaded, policies, params, conditions)
    return Runner(loaded, policies, rules, parameters, options, stated, samplers)


def trial_inputs(
    robot: Robot, policies: Sequence[Policy], params: Values | None, conditions: AnyConditions
) -> tuple[Robot, Parameters, dict[str, Distribution], list[Sampler]]:
    """What was fitted, be it `params` or ranges from logs, keeps the meaning that it had."""
    if robot.base is None and robot.mechanism.free_links:
        robot = robot.with_base("free")
    parameters, stated, samplers = as_parameters(params), dict[str, Distribution](), list[Sampler]()
    for source in map(_from_randomize, _as_list(conditions)):
        own = {} if callable(source) else _conditions(source)
        if means := _fitted_means(source, own):
            robot, restored = restore_for(policies, robot, means)
            recentring = Recentring(means.values, restored.values)
            own = recentring.conditions(own)
            source = recentring.sampler(source) if callable(source) else source
            if params is None and means.fitted_under:
                fixed = {n: v for n, v in restored.values.items() if n in means.fitted_under.stated}
                parameters = Parameters(fixed, None, means.source)
        stated = overlaid(stated, own)
        samplers += [source] if callable(source) else []
    return *restore_for(policies, robot, parameters), stated, samplers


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
    """Either kind of folder that `randomize` writes, or its flow."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if (path / "flow.toml").is_file() or path.name == "flow.toml":
        from gapmeter.features.widen.flow import Flow

        return Flow.load(path)
    return path / "ranges.toml" if path.is_dir() else source


def _conditions(source: PathLike | Mapping[str, Any]) -> dict[str, Distribution]:
    if isinstance(source, Mapping):
        return parse_conditions(Section("conditions", "", _as_toml(source)))
    if isinstance(source, str) and "=" in source and not Path(source).is_file():
        name, spreads = parse_assignment(source, "--set")
        if len(spreads) > 1:
            cure = "Write a range as LOW:HIGH and decimals with a point; a list is for --sweep"
            raise InputError(spreads[0].where, "gives several values", cure)
        return {name: spreads[0]}
    file = read_settings(Path(source))
    tables = [key for key in file.entries if key.lower() == "conditions"]
    if not tables and "parameters" in file:
        raise InputError(source, "holds parameters, not conditions", "Give it as --params")
    if not tables:
        return parse_conditions(file)
    groups = {name.partition(".")[0] for name in (*NAMED, *PARAMETER_GROUPS, SETTING)}
    for key in file.entries:
        if key in tables[1:] or canonical(key).lower().partition(".")[0] in groups:
            raise file.error(key, f"stands outside [{tables[0]}]", "Move it under that heading")
    return parse_conditions(file.section(tables[0]))


def _as_toml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_toml(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_toml(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
