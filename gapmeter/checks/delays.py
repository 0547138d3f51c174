"""Joints that answer their commands late, or before they were sent."""

from collections.abc import Iterator

import numpy as np

from gapmeter.checks.response import Match
from gapmeter.checks.views import JointView
from gapmeter.recordings.findings import Finding

# Shares of a speed left unexplained, up to which its timing is sure, and is roughly known.
_SURE, _ROUGH = 0.12, 0.45
# A delay is ordinary up to the longer of these seconds and these rows; likewise a difference.
_ORDINARY, _ORDINARY_ROWS = 0.035, 6
_DIFFERENCE, _DIFFERENCE_ROWS = 0.025, 2.5
# In seconds: longer than any control loop takes.
_GROSS = 0.6
_SHIFT = "shift that column's `time` by an `offset` under [log] in robot.toml"
_CLOCKS = f"The two clocks probably disagree, which no fit can mend: {_SHIFT}"
_CURE = (
    "A fit takes this up as actuator.*.delay, or as damping, which looks alike; "
    f"if only the log is late, {_SHIFT}"
)


def delay_findings(joints: list[JointView]) -> Iterator[Finding]:
    timings = {j: j.response.timing for j in joints if j.response}
    delays = {j: _delay(j, match) for j, match in timings.items() if match.unexplained < _ROUGH}
    sure = {j: delay for j, delay in delays.items() if timings[j].unexplained < _SURE}
    if not delays:
        return
    period = joints[0].clock("position").step
    ordinary = max(_ORDINARY, _ORDINARY_ROWS * period)
    apart = max(_DIFFERENCE, _DIFFERENCE_ROWS * period)
    ranked = sorted((sure if len(sure) > 1 else delays).values())
    common = max(ranked[(len(ranked) - 1) // 2], 0)
    early = {j: d for j, d in sure.items() if max(d, timings[j].dead_time) < -1.5 * apart}
    late = {j: d for j, d in delays.items() if d > max(common + apart, ordinary) and _is_dead(j)}
    usual = {j: d for j, d in delays.items() if j not in early and j not in late}
    if early:
        yield _finding(early, "moves about {} before its command", _CLOCKS)
    if late:
        yield _finding(late, f"answers about {{}} late, and the others {_ms(common)}", _CURE)
    # A slow servo trails too, so this needs a real dead time.
    if common > ordinary and np.median([timings[j].dead_time for j in usual]) > ordinary / 2:
        yield _finding(usual, "answers its command about {} late", _CURE)


def _is_dead(joint: JointView) -> bool:
    """A load also makes a joint trail, but loosely and with no dead time."""
    match = joint.response.timing if joint.response else None
    return match is not None and (match.dead_time > 0.02 or match.unexplained < _SURE / 2)


def _delay(joint: JointView, match: Match) -> float:
    """The whole lag, less what a PD law has by nature: kd/kp, and more as the joint rubs."""
    if not joint.has_si_gains or joint.command("target_velocity").any():
        return match.dead_time + match.lag
    kp, kd = (joint.command(gain)[joint.tracked].mean() for gain in ("kp", "kd"))
    return match.dead_time + match.lag - min(1.25 * float(kd / kp), match.lag * 1.3)


def _finding(delays: dict[JointView, float], text: str, cure: str) -> Finding:
    subject = next(iter(delays)).name if len(delays) == 1 else f"each of {len(delays)} joints"
    size = abs(float(np.median(list(delays.values()))))
    channels = tuple(joint.channel("position") for joint in delays)
    is_gross = size > _GROSS and not all(map(_is_one_tone, delays))
    message = f"{subject} {text.format(_ms(size))}"
    return Finding("delay", channels, message, _CLOCKS if is_gross else cure, is_gross)


def _is_one_tone(joint: JointView) -> bool:
    """On a plain sine, friction and resonance shift the phase just as a dead time does."""
    target = joint.target[joint.tracked]
    power = np.abs(np.fft.rfft((target - target.mean()) * np.hanning(len(target)))) ** 2
    peak = int(power.argmax())
    return bool(power[max(peak - 2, 0) : peak + 3].sum() > 0.995 * power.sum())


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:.0f} ms"
