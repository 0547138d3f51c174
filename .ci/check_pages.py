"""Opens every kind of report in headless Chromium, offline, at a laptop's and a phone's width.

All the names in them are `<b>x</b>`, which must show as text. The data are synthetic.
"""

import runpy
import shutil
import sys
import tempfile
from dataclasses import replace
from html import escape
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gapmeter
from gapmeter.report.lookup import report_modules

from check_viewer import check_viewer

NAME, WIDTHS = "<b>x</b>", (1280, 390)
STORED = Path(__file__).parents[1] / "tests/format_1"
TASK = f"""name = "{NAME}"
min_duration = 1
rule = [{{ kind = "finally", channel = "j1.position", above = 0.35 }}]
conditions.start.position = 0.05
"""


def loaded_swing():
    """The stored pendulum's torque with 0.5 kg more, at 0.3 m from its axis."""
    time = np.arange(0, 8, 0.005)
    angle = np.sin(2 * time) + 0.3 * np.sin(5 * time)
    acceleration = -4 * np.sin(2 * time) - 7.5 * np.sin(5 * time)
    noise = np.random.default_rng(0).normal(0, 0.02, len(time))
    torque = 0.095 * acceleration + 0.35 * 9.81 * np.sin(angle) + noise
    columns = {"j1.position": angle, "j1.effort": torque}
    channels = {name: gapmeter.Channel(time, values) for name, values in columns.items()}
    return gapmeter.Recording(NAME, channels, simulated=True)


def retargeted(folder):
    dog = runpy.run_path(str(STORED.parent / "support/synthetic_dog.py"))
    calf = '><joint name="knee0"'
    (folder / "dog.xml").write_text(dog["robot"]().replace(calf, f' name="{escape(NAME)}"{calf}'))
    (folder / "dog.bvh").write_text(dog["bvh"]())
    return gapmeter.retarget(folder / "dog.xml", folder / "dog.bvh")


def results(folder):
    robot, params, task = STORED / "robot.toml", STORED / "params.toml", folder / "task.toml"
    task.write_text(TASK)
    run = replace(gapmeter.load_runs(STORED / "swing.h5")[0], name=NAME)
    policy = gapmeter.Policy(lambda senses: 0.5 + 0 * senses.position, name=NAME)
    free, vary = {"params": params, "free": "joint.*.damping"}, "link.arm.mass=0.5:4"
    ends = {"base.x": [0.5, 2], "base.y": [-0.5, -0.5]}  # From the start table, through its gate.
    path = {name: gapmeter.Channel([0, 1], values) for name, values in ends.items()}
    renamed = folder / "renamed.urdf"
    renamed.write_text((STORED / "pendulum.urdf").read_text().replace("j1", escape(NAME)))
    trials = gapmeter.trials(robot, policy, task=task, conditions=vary, sweep="latency=0,0.02")
    yield from (trials, gapmeter.success(trials), gapmeter.inspect(run, robot=robot))
    yield gapmeter.gap(robot, run, task=task, sources=True)
    yield (fit := gapmeter.fit(robot, run, out=folder / NAME, **free))
    yield gapmeter.diff(folder / NAME, fit)
    yield gapmeter.payload(STORED / "pendulum.urdf", loaded_swing(), params={}, mass=0.5)
    yield gapmeter.compare(robot, run, sim=["mujoco", "pybullet", "dart"])
    yield gapmeter.export(robot, run, params=params, to="urdf", out=folder / f"{NAME}.urdf")
    yield gapmeter.excite(renamed, base="fixed", seconds=2, kp=10, kd=0.3)
    yield gapmeter.Adapter({NAME: (0, 1)}).result()
    yield gapmeter.randomize(robot, run, window=0.1, **free)
    yield gapmeter.ablate(robot, policy=policy, task=task, vary=vary, trials=4)
    yield gapmeter.barkour_score(gapmeter.Recording(NAME, path, simulated=True))
    yield retargeted(folder)
    flow = {"vary": "latency=0:0.08", "params": params, "trials": 60, "out": folder / "flow"}
    yield gapmeter.widen(robot, policy, task=task, success=0.5, **flow)
    yield gapmeter.preflight(robot, run, flow=folder / "flow")


def faults(browser, file, width):
    page, found = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("console", lambda said: said.type == "error" and found.append(said.text))
    page.on("pageerror", lambda error: found.append(str(error)))
    page.on("request", lambda asked: asked.url.startswith("http") and found.append(asked.url))
    page.goto(file.as_uri())
    if page.locator(".viewer").count():
        page.wait_for_selector(".viewer.ready")
    checks = {
        "is wider than the screen": "document.documentElement.scrollWidth > innerWidth",
        "has a broken image": "[...document.images].some(image => !image.naturalWidth)",
        "reads a name as markup": "document.querySelector('b') !== null",
    }
    found += [fault for fault, test in checks.items() if page.evaluate(test)]
    if NAME not in page.inner_text("main"):
        found.append("does not show the name")
    if len(sys.argv) > 1:
        page.screenshot(path=Path(sys.argv[1], f"{file.stem}-{width}.png"), full_page=True)
    page.close()
    return [f"{file.name} at {width} px: {fault}" for fault in found]


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder, found, seen = Path(scratch), [], set()
        offline = ["--disable-background-networking", "--disable-component-update"]
        flags = [*offline, "--enable-unsafe-swiftshader"]  # WebGL with no GPU.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        check_viewer(browser, folder)
        for result in results(folder):
            file = folder / f"{type(result).__name__}.html"
            gapmeter.write_report(result, file, command=f"gapmeter {file.stem}")
            found += [fault for width in WIDTHS for fault in faults(browser, file, width)]
            seen.add(report_modules()[file.stem])
    public = {module for name, module in report_modules().items() if name in gapmeter.__all__}
    found += [f"{module} was not tried" for module in public - seen]
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
