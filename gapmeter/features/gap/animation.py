"""A clip as an SVG that SMIL animates, as the page allows no script. It holds no user's text."""

import math

import numpy as np

from gapmeter.core.arrays import Floats
from gapmeter.metrics.results import Clip
from gapmeter.report.canvas import BLUE, REAL, RED

# Twice the size shown, so that whole numbers are fine enough as coordinates.
_WIDTH, _HEIGHT, _MARGIN = 1920, 800, 50
_TOP, _BOTTOM = 70, 690
_GREY, _GRID = "#5b6575", "#d5d9e0"
_PLAY_SECONDS = 6.0
_MAX_VERTICES = 24_000
_GRID_LINES = 9
_TURN, _ELEVATION = math.radians(35), math.radians(22)


def slowdown(clip: Clip) -> int:
    return max(round(_PLAY_SECONDS / float(np.ptp(clip.time))), 1)


def animation_svg(clip: Clip, real: str = "real", simulated: str = "simulated") -> bytes:
    """Two views of both skeletons. Where SMIL does not run, the worst moment stands still."""
    both = np.concatenate([clip.real, clip.simulated]).reshape(-1, 3)
    # Face the plane in which there is most to see.
    azimuth = 0.0 if np.ptp(both[:, 0]) >= np.ptp(both[:, 1]) else math.pi / 2
    cameras = {"oblique": _camera(azimuth + _TURN, _ELEVATION), "side": _camera(azimuth, 0.0)}
    grid = _ground_grid(both, clip.ground)
    everything = np.vstack([both, *grid])
    extents = np.array([np.ptp(everything @ camera, axis=0) for camera in cameras.values()])
    room = np.array([_WIDTH / 2 - 2 * _MARGIN, _BOTTOM - _TOP - _MARGIN])
    scale = float((room / np.maximum(extents, 1e-3)).min())
    frames, body = _frames(clip), []
    for place, (name, camera) in enumerate(cameras.items()):
        flat = everything @ camera * scale
        centre = np.array([(place + 0.5) * _WIDTH / 2, (_TOP + _BOTTOM) / 2])
        view, shift = camera * scale, centre - (flat.min(axis=0) + flat.max(axis=0)) / 2
        ground = "".join(_polyline(line @ view + shift) for line in grid)
        body.append(f'<path d="{ground}" stroke="{_GRID}" stroke-width="2"/>')
        body.append(_skeleton(clip, clip.real @ view + shift, frames, REAL, 9))
        body.append(_skeleton(clip, clip.simulated @ view + shift, frames, BLUE, 5))
        body.append(_text(centre[0], _BOTTOM + 5, name, "middle"))
    body += [_key(_WIDTH - 480, real, REAL, 9), _key(_WIDTH - 220, simulated, BLUE, 5)]
    body += [_scale_bar(scale), _timeline(clip)]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" fill="none" '
        'stroke-linecap="round" stroke-linejoin="round" font-family="sans-serif" font-size="25">'
        f"{''.join(body)}</svg>"
    ).encode()


def _camera(azimuth: float, elevation: float) -> Floats:
    """(3, 2), from the world to the right and down."""
    right = [math.cos(azimuth), math.sin(azimuth), 0.0]
    away = np.array([-math.sin(azimuth), math.cos(azimuth), 0.0])
    up = math.sin(elevation) * away + [0.0, 0.0, math.cos(elevation)]
    return np.column_stack([right, -up])


def _ground_grid(points: Floats, height: float | None) -> list[Floats]:
    if height is None:
        return []
    border = 0.06 * np.ptp(points, axis=0).max()
    (x0, y0), (x1, y1) = points[:, :2].min(axis=0) - border, points[:, :2].max(axis=0) + border
    cell = max(x1 - x0, y1 - y0, 1e-9) / _GRID_LINES
    xs, ys = (np.linspace(a, b, round((b - a) / cell) + 1) for a, b in ((x0, x1), (y0, y1)))
    lines = [[[x, y0, height], [x, y1, height]] for x in xs]
    return list(np.array(lines + [[[x0, y, height], [x1, y, height]] for y in ys]))


def _frames(clip: Clip) -> list[int]:
    """Fewer for a large skeleton, so that the page stays light."""
    vertices = 4 * (sum(map(len, clip.lines)) + len(clip.anchors))
    stride = math.ceil(vertices * len(clip.time) / _MAX_VERTICES)
    return sorted({*range(0, len(clip.time), stride), _worst_frame(clip), len(clip.time) - 1})


def _worst_frame(clip: Clip) -> int:
    return int(np.abs(clip.time - clip.worst).argmin())


def _skeleton(clip: Clip, points: Floats, frames: list[int], colour: str, width: int) -> str:
    # The last rows before a blow-up may lie far off the page.
    points = np.clip(points, -_WIDTH, 2 * _WIDTH)
    shares = (clip.time[frames] - clip.time[0]) / np.ptp(clip.time)
    times = ";".join(f"{share:.4f}" for share in shares)

    def path(drawings: list[str], stroke: int) -> str:
        still = drawings[frames.index(_worst_frame(clip))]
        return (
            f'<path d="{still}" stroke="{colour}" stroke-width="{stroke}">'
            f'<animate attributeName="d" values="{";".join(drawings)}" keyTimes="{times}" '
            f"{_timing(clip)}/></path>"
        )

    links = ["".join(_polyline(points[n, list(line)]) for line in clip.lines) for n in frames]
    dots = ["".join(f"{_polyline(points[n, [at]])}h0" for at in clip.anchors) for n in frames]
    return path(links, width) + (path(dots, 2 * width + 3) if clip.anchors else "")


def _timing(clip: Clip) -> str:
    return f'dur="{slowdown(clip) * np.ptp(clip.time):.3f}s" repeatCount="indefinite"'


def _timeline(clip: Clip) -> str:
    left, right, y = 170, _WIDTH - 170, _HEIGHT - 62
    worst = float(np.interp(clip.worst, clip.time[[0, -1]], [left, right]))
    return (
        f'<path d="M{left} {y}H{right}" stroke="{_GRID}" stroke-width="5"/>'
        f'<path d="M{worst:.0f} {y - 14}v28" stroke="{RED}" stroke-width="4"/>'
        f'<circle cx="{worst:.0f}" cy="{y}" r="9" fill="{_GREY}">'
        f'<animate attributeName="cx" from="{left}" to="{right}" {_timing(clip)}/></circle>'
        + _text(left - 24, y + 8, f"{clip.time[0]:.2f} s", "end")
        + _text(right + 24, y + 8, f"{clip.time[-1]:.2f} s")
        + _text(worst, y + 44, "worst error", "middle")
    )


def _scale_bar(scale: float) -> str:
    metres = 10.0 ** math.floor(math.log10(400 / scale))
    end = _MARGIN + metres * scale
    bar = f'<path d="M{_MARGIN} 22v10H{end:.0f}v-10" stroke="{_GREY}" stroke-width="2"/>'
    return bar + _text(end + 16, 38, f"{metres:g} m")


def _key(x: int, label: str, colour: str, width: int) -> str:
    line = f'<path d="M{x} 30h44" stroke="{colour}" stroke-width="{width}"/>'
    return line + _text(x + 60, 38, label)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{_GREY}" text-anchor="{anchor}">{text}</text>'


def _polyline(points: Floats) -> str:
    return "M" + " ".join(f"{x:.0f} {y:.0f}" for x, y in points)
