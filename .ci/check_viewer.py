"""Uses the viewer in headless Chromium, as a reader would. `check_pages.py` runs this.

The data are synthetic, and the poses are checked against plain MuJoCo.
"""

import io
import runpy
from contextlib import contextmanager
from html import escape
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image
from playwright.sync_api import expect

import gapmeter

RIGS = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/rigs.py"))
NAME = "</script><b>x</b>"
WEDGE = "v 0 0 0\nv .2 0 0\nv 0 .1 0\nv 0 0 .3\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
ARM = f"""<mujoco><compiler angle="radian"/><option timestep="0.001"/>
<asset><mesh name="wedge" file="{{}}" scale="1 .5 -1"/></asset>
<default><geom contype="0" conaffinity="0"/><joint armature="0.02"/></default>
<worldbody><body pos=".1 0 1" euler="0 .2 .3">{{}}<geom type="box" size=".05 .06 .07"/>
<body pos="0 .1 0" euler=".3 0 0">
<joint name="{escape(NAME)}" axis="0 1 .2" pos=".02 0 0" ref=".2"/>
<geom type="mesh" mesh="wedge" pos="0 .02 0" euler="0 0 1"/>
<body pos="0 0 -.3"><joint name="j2" axis="1 0 0"/><joint name="j3" type="slide" stiffness="200"/>
<geom type="box" size=".02 .03 .1" pos="0 0 -.1" euler=".1 .2 .3"/>
</body></body></body></worldbody></mujoco>"""
# The least and greatest corner of each shape of the simulated robot, and of the real one.
BOUNDS = """viewer => viewer.viewer.stage.robots.map(robot => robot.parts.map(part => {
    const points = part.geometry.getAttribute("position");
    const placed = Array.from({ length: points.count }, (_, i) => part.position.clone()
        .fromBufferAttribute(points, i).applyMatrix4(part.matrixWorld).toArray());
    return [Math.min, Math.max].map(pick => [0, 1, 2].map(x => pick(...placed.map(own => own[x]))));
}))"""
NO_WEBGL = """const open = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind) {
    return kind === "2d" ? open.call(this, kind) : null;
};"""


@contextmanager
def opened(browser, file, before="", **options):
    """The page must log no error, and ask for nothing but itself."""
    page, faults = (
        browser.new_page(viewport={"width": 1100, "height": 700}, offline=True, **options),
        [],
    )
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url[:80]))
    page.add_init_script(before)
    page.goto(file.as_uri())
    if options.get("java_script_enabled", True):
        page.wait_for_selector(".viewer.ready")
    yield page
    page.close()
    assert not faults, faults


def slide(page, time):
    page.locator("[name=time]").fill(str(time))
    expect(page.locator("output")).to_have_text(f"{time:.3f} s")


def pixels(page, selector):
    png = page.locator(selector).first.screenshot()
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


def differ(one, other):
    return (np.abs(one - other).max(axis=-1) > 30).mean() > 0.005


def reddish(picture):
    return (picture[..., 0] - picture[..., 1:].max(axis=-1) > 80).sum()


def plain_bounds(text, qpos):
    model = mujoco.MjModel.from_xml_string(text)
    data, bounds = mujoco.MjData(model), []
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    signs = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    for geom in range(model.ngeom):
        local = model.mesh_vert if model.geom_dataid[geom] >= 0 else signs * model.geom_size[geom]
        points = data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T
        bounds.append([points.min(axis=0), points.max(axis=0)])
    return np.array(bounds)


def check_fit(browser, folder):
    text, names = ARM.format(folder / "wedge.obj", ""), (NAME, "j2", "j3")
    real, stock = (RIGS["plain_log"](text, seconds=4, kd=0.3, damping=own) for own in (0.8, 0))
    model, file = RIGS["write"](folder, "arm.xml", text), folder / "arm.html"
    run = RIGS["recording"](real, NAME)
    train = RIGS["recording"](RIGS["plain_log"](text, top=2, damping=0.8))
    fit = gapmeter.fit(
        model, train, holdout=run, free="joint.*.damping", search=False, allow="all", workers=1
    )
    gapmeter.write_report(fit, file)
    with opened(browser, file) as page:
        viewer, span = page.locator(".viewer"), "viewer => viewer.viewer.span"
        expect(page.locator("output")).to_have_text(f"{fit.holdout.after.worst.time:.3f} s")
        expect(page.locator("[name=take]")).to_have_text(NAME)
        reading = page.locator(".plot", has_text=f"{NAME}, rad").locator(".reading")
        assert page.locator("b").count() == 0

        pictures = {}
        for time, variant in ((0.3, "fitted"), (1.5, "fitted"), (1.5, "stock")):
            slide(page, time)
            page.get_by_role("button", name=variant).click()
            logs, row = (stock if variant == "stock" else real, real), round(100 * time)
            qpos = np.array([[log[f"{name}.position"][row] for name in names] for log in logs])
            expected = [plain_bounds(text, own) for own in qpos]
            np.testing.assert_allclose(viewer.evaluate(BOUNDS), expected, atol=1e-3)
            error = float(reading.inner_text().removeprefix("error "))
            np.testing.assert_allclose(error, abs(qpos[0, 0] - qpos[1, 0]), atol=2e-3)
            pictures[time, variant] = pixels(page, ".stage canvas"), pixels(page, ".plot canvas")
        for one, other in (((0.3, "fitted"), (1.5, "fitted")), ((1.5, "fitted"), (1.5, "stock"))):
            assert all(map(differ, pictures[one], pictures[other])), (one, other)
        assert reddish(pictures[1.5, "stock"][0]) > 500 + reddish(pictures[1.5, "fitted"][0])

        page.get_by_role("button", name="All", exact=True).click()
        whole = pixels(page, ".plot canvas")
        np.testing.assert_allclose(viewer.evaluate(span), [0, 4], atol=1e-6)
        page.get_by_role("button", name="Zoom in").click()
        np.testing.assert_allclose(viewer.evaluate(span), [0.75, 2.75], atol=1e-6)
        assert differ(whole, pixels(page, ".plot canvas"))
        plot = page.locator(".plot canvas").first
        plot.drag_to(plot, source_position={"x": 200, "y": 40}, target_position={"x": 250, "y": 40})
        start, end = viewer.evaluate(span)
        assert 1.5 < start < end < start + 0.5
        plot.click(position={"x": 38, "y": 40})
        assert abs(float(page.locator("output").inner_text()[:-2]) - start) < 0.02

        slide(page, 3.9)
        page.get_by_role("button", name="Play").click()
        expect(page.locator("output")).to_have_text("4.000 s")
        stage, still = page.locator(".stage canvas"), pixels(page, ".stage canvas")
        stage.drag_to(stage, target_position={"x": 60, "y": 200})
        assert differ(still, pixels(page, ".stage canvas"))

    with opened(browser, file, NO_WEBGL) as page:
        expect(page.locator(".stage")).to_be_hidden()
        before = pixels(page, ".plots")
        page.get_by_role("button", name="stock").click()
        assert differ(before, pixels(page, ".plots"))
    with opened(browser, file, java_script_enabled=False) as page:
        expect(page.locator(".viewer")).to_be_hidden()
        expect(page.get_by_alt_text(f"{NAME}, around the worst error")).to_be_visible()


def check_floating_base(browser, folder):
    text, time = ARM.format(folder / "wedge.obj", "<freejoint/>"), np.arange(31) / 100
    pose = dict(
        zip(("x", "y", "z", "qw", "qx", "qy", "qz"), (1, 2, 3, 0.1, 0.7, -0.5, 0.5), strict=True)
    )
    joints = {f"{name}.{x}": 0.1 for name in (NAME, "j2", "j3") for x in ("position", "target")}
    state = {f"base.{name}": value for name, value in pose.items()} | joints
    run = RIGS["recording"]({"time": time} | {name: x + 0 * time for name, x in state.items()})
    model = RIGS["write"](folder, "thrown.xml", text)
    gap = gapmeter.gap(model, run, base="free", kp=10, kd=0.3, allow="all", workers=1)
    gapmeter.write_report(gap, folder / "thrown.html")
    with opened(browser, folder / "thrown.html") as page:
        slide(page, 0.3)
        simulated, real = np.array(page.locator(".viewer").evaluate(BOUNDS))
    np.testing.assert_allclose(real, plain_bounds(text, [*pose.values(), 0.1, 0.1, 0.1]), atol=1e-3)
    np.testing.assert_allclose(simulated[0, :, 2], real[0, :, 2] - 9.81 * 0.3**2 / 2, atol=0.1)


def check_viewer(browser, folder):
    expect.set_options(timeout=30_000)  # WebGL is slow with no GPU.
    (folder / "wedge.obj").write_text(WEDGE)
    check_fit(browser, folder)
    check_floating_base(browser, folder)
