"""The belief, over the region where each skill works."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

import cell
import episodes
from search_training import NOMINAL, RANGES

GRID, DOTS = 121, 400
X, YAW = list(RANGES).index("object.x"), list(RANGES).index("object.yaw")


def draw_region(axes, skill):
    """A slice through the error in x and in yaw, with the other conditions at nominal."""
    x, yaw = np.meshgrid(*(np.linspace(*RANGES[n], GRID) for n in ("object.x", "object.yaw")))
    rows = np.tile([float(NOMINAL[name]) for name in RANGES], (x.size, 1))
    rows[:, X], rows[:, YAW] = x.ravel(), yaw.ravel()
    place = 1e3 * x, np.degrees(yaw)
    value, trained = (own(rows).reshape(x.shape) for own in (skill.value, skill.is_trained_at))
    shades = axes.contourf(*place, value, np.linspace(0, 1, 11), cmap="Blues")
    axes.contour(*place, trained, [0.5], colors="black", linestyles="dashed", linewidths=1)
    axes.set(xlabel="error in x, mm", xlim=(-20, 20), ylim=(-180, 180), yticks=range(-180, 181, 90))
    return shades


def regions(skills, beliefs=None):
    """A row for each skill that acts, and a column for each belief, given by its title."""
    acting, beliefs = skills[1:], beliefs or {"": None}
    figure = Figure(figsize=(1.6 + 3.4 * len(beliefs), 6), layout="constrained")
    grid = figure.subplots(len(acting), len(beliefs), sharex=True, sharey=True, squeeze=False)
    for skill, row in zip(acting, grid, strict=True):
        for (title, belief), axes in zip(beliefs.items(), row, strict=True):
            shades = draw_region(axes, skill)
            axes.set(title=skill.name, ylabel="error in yaw, degrees")
            axes.label_outer()
            if belief is not None:
                errors = belief.with_values(cell.aiming_errors(belief))
                chance = belief.mean(skill.chances_at(skill.rows(errors)))
                few = errors.thinned(DOTS, np.random.default_rng(0))
                dots = 1e3 * few["object.x"], np.degrees(few["object.yaw"])
                axes.scatter(*dots, s=3, color="tab:orange")
                axes.set_title(f"{skill.name}, {title}: {int(100 * chance)}%")
    figure.colorbar(shades, ax=grid, label="value: the chance of success in simulation", aspect=40)
    keys = [
        Line2D([], [], color="black", ls="--", lw=1, label="inside it, the flow is dense enough")
    ]
    keys += [Patch(color="tab:orange", label="the belief")] * any(beliefs.values())
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    return figure


def before_and_after_a_look(skills):
    episode = episodes.new_episode(0, 1, haze=0.75, sees_key=False)
    (close,) = cell.look.posteriors(episode.belief, episode.look()[None])
    return regions(skills, {"from afar": episode.belief, "after a look": close})
