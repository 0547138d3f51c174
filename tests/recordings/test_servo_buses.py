"""The Feetech and Dynamixel drivers, against the makers' example packets and an emulated bus."""

import math
import os
import select
import sys
import time
import tty
import types

import numpy as np
import pytest
import serial

import gapmeter
from gapmeter.core.errors import InputError
from gapmeter.recordings.drivers.driver import Command, DriverFault
from gapmeter.recordings.drivers.servo_bus import driver as servo_bus
from gapmeter.recordings.drivers.servo_bus import dynamixel
from gapmeter.recordings.drivers.servo_bus.dynamixel import DynamixelDriver
from gapmeter.recordings.drivers.servo_bus.feetech import FeetechDriver
from gapmeter.recordings.drivers.servo_bus.port import BusPort
from gapmeter.recordings.drivers.servo_bus.registers import Register

from servo_emulator import COUNT, MAKERS, MOTOR, Emulator

pytestmark = pytest.mark.slow

DRIVERS = {"feetech": FeetechDriver, "dynamixel": DynamixelDriver}
KP = {"feetech": 16, "dynamixel": 400}
JOINTS = ("hip", "knee")
WIRING = {"ids": [7, 3], "zeros": [2048, 1500], "signs": [1, -1]}
HIDDEN = {"armature": (0.028, 0.016), "damping": (0.2, 0.35), "friction": (0.05, 0.09)}
STATED = {"armature": (0.01, 0.01), "damping": (0.05, 0.05), "friction": (0.02, 0.02)}


def leg(armature, damping, friction):
    def link(index, name, height):
        return f"""<body name="{name}_link" pos="0 0 {height}">
            <joint name="{name}" axis="0 1 0" range="-1.2 1.2" armature="{armature[index]}"
                damping="{damping[index]}" frictionloss="{friction[index]}"/>
            <inertial pos="0 0 -0.06" mass="0.15" diaginertia="2e-4 2e-4 2e-5"/>"""

    return f"""<mujoco><compiler angle="radian"/><worldbody>
        {link(0, "hip", 1)}{link(1, "knee", -0.12)}</body></body></worldbody></mujoco>"""


def commanding(target, kp=16, kd=0, feedforward=0):
    target = np.array(target, dtype=float)
    return Command(target, *(value + np.zeros_like(target) for value in (0.5, kp, kd, feedforward)))


def settings(port, /, **changes):
    # A loaded machine may leave the emulator waiting for a long time.
    return {"port": port, "baud": 1_000_000, "latency": 0.05} | WIRING | changes


def reading(driver):
    return next(found for _ in range(100) if (found := driver.read()))


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(params=DRIVERS)
def maker(request):
    return request.param


def only(maker):
    return pytest.mark.parametrize("maker", [maker])


@pytest.fixture
def bus(maker):
    emulator = Emulator(maker, leg(**HIDDEN), **WIRING)
    yield emulator
    emulator.unplug()


@pytest.fixture
def connect(bus):
    drivers = []

    def opened(motor="pd", reach=0.1, **changes):
        drivers.append(DRIVERS[bus.maker](JOINTS, settings(bus.port, **changes)))
        drivers[-1].check(commanding([[-reach, 0], [reach, 0]]), motor)
        drivers[-1].open()
        return drivers[-1]

    yield opened
    for driver in drivers:
        driver.close()


# From the sync read and sync write examples of each maker's protocol manual.
EXAMPLES = {
    "feetech": {
        "read": (Register("", 0x38, 8), "FF FF FE 06 82 38 08 01 02 36"),
        "replies": {
            "FF FF 01 0A 00 00 08 00 00 00 00 79 1E 55": "00 08 00 00 00 00 79 1E",
            "FF FF 02 0A 00 FF 07 00 00 00 00 77 23 53": "FF 07 00 00 00 00 77 23",
        },
        "write": (
            Register("", 0x2A, 6),
            [2048 + (1000 << 32)] * 4,
            "FF FF FE 20 83 2A 06 01 00 08 00 00 E8 03 02 00 08 00 00 E8 03"
            " 03 00 08 00 00 E8 03 04 00 08 00 00 E8 03 58",
        ),
    },
    "dynamixel": {
        "read": (Register("", 132, 4), "FF FF FD 00 FE 09 00 82 84 00 04 00 01 02 CE FA"),
        "replies": {
            "FF FF FD 00 01 08 00 55 00 A6 00 00 00 8C C0": "A6 00 00 00",
            "FF FF FD 00 02 08 00 55 00 1F 08 00 00 BA BE": "1F 08 00 00",
        },
        "write": (
            DynamixelDriver.family.goal,
            [150, 170],
            "FF FF FD 00 FE 11 00 83 74 00 04 00 01 96 00 00 00 02 AA 00 00 00 82 87",
        ),
    },
}


def test_the_driver_and_the_emulator_each_speak_the_manuals_packets(maker):
    line, terminal = os.openpty()
    tty.setraw(terminal)
    port = BusPort(serial, os.ttyname(terminal), 1_000_000)
    port.timeout = 5

    def registers_of(servos):
        driver = DRIVERS[maker]("abcd"[:servos], {"port": "-", "ids": [1, 2, 3, 4][:servos]})
        return driver.protocol(driver._sdk, port, driver._bus, driver.family)

    def expect(text):
        packet = bytes.fromhex(text)
        assert select.select([line], [], [], 5)[0]
        assert os.read(line, 100) == packet
        assert MAKERS[maker].split(packet)[0]
        assert not MAKERS[maker].split(packet[:-1] + b"\0")[0]

    register, values, text = EXAMPLES[maker]["write"]
    registers_of(len(values)).send(register, values)
    expect(text)
    register, text = EXAMPLES[maker]["read"]
    registers_of(2)._sync_read(register)
    expect(text)
    for servo_id, texts in enumerate(EXAMPLES[maker]["replies"].items(), 1):
        packet, data = map(bytes.fromhex, texts)
        assert MAKERS[maker].status(servo_id, 0, data) == packet
        os.write(line, packet)
        assert registers_of(2)._receive() == (servo_id, 0, data)
    port.close()
    os.close(line)
    os.close(terminal)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"port": None}, "port: is missing"),
        ({"ids": None}, "ids: is missing"),
        ({"ids": [1]}, "not a list of 2"),
        ({"ids": [1, 1]}, "of its own"),
        ({"ids": [1, 254]}, "from 0 to 252"),
        ({"ids": [1, 2.5]}, "whole number"),
        ({"ids": {"hip": 1}}, "'knee' is missing"),
        ({"zeros": {"kne": 1}}, "Did you mean 'knee'"),
        ({"signs": [1, 0]}, "not all signs"),
        ({"baud": 1234}, "do not run at 1234"),
        ({"latency": 4}, "Give seconds"),
        ({"on_stop": "brake"}, "hold, limp"),
        ({"prot": "x"}, "Did you mean 'port'"),
    ],
)
def test_bad_settings_are_refused(maker, changes, complaint):
    given = {key: value for key, value in settings("-", **changes).items() if value is not None}
    with pytest.raises(InputError, match=f'driver="{maker}".*{complaint}'):
        DRIVERS[maker](JOINTS, given)


def test_a_missing_sdk_names_its_extra_and_a_namesake_is_told_apart(maker, monkeypatch):
    monkeypatch.setitem(sys.modules, "scservo_sdk", None)
    monkeypatch.setitem(sys.modules, "dynamixel_sdk", None)
    with pytest.raises(InputError, match=rf"\[{maker}\]"):
        DRIVERS[maker](JOINTS, settings("-"))
    monkeypatch.setitem(sys.modules, "scservo_sdk", types.ModuleType("scservo_sdk"))
    with pytest.raises(InputError, match="not Feetech's own"):
        FeetechDriver(JOINTS, settings("-"))


def test_the_top_rate_falls_with_the_baud_rate_and_the_number_of_servos(maker):
    def rate(servos, baud):
        given = {"port": "-", "ids": list(range(servos)), "baud": baud}
        return DRIVERS[maker]("abcdef"[:servos], given).top_rate

    assert 250 > rate(1, 1_000_000) > rate(6, 1_000_000) > 80 > rate(6, 57_600) > 5


@pytest.mark.parametrize(
    ("plan", "complaint"),
    [
        (commanding([[0, 0]], feedforward=0.1), "feed-forward"),
        (commanding([[0, 0], [0, 2.4]]), r"servo 3 \(knee\).*encoder's range"),
        (commanding([[0, math.nan]]), "encoder's range"),
        (commanding([[0, 0]], kp=16.5), "kp that its register"),
        (commanding([[0, 0]], kp=0), "kp that its register"),
        (commanding([[0, 0]], kd=20_000), "kd that its register"),
        (commanding([[0, 0], [0, 0]], kp=np.array([[16], [17]])), "throughout"),
    ],
)
def test_a_plan_that_the_servos_cannot_play_is_refused(maker, plan, complaint):
    with pytest.raises(InputError, match=complaint):
        DRIVERS[maker](JOINTS, settings("-")).check(plan, "voltage")


def test_a_port_that_is_not_there_is_refused(maker, tmp_path):
    driver = DRIVERS[maker](JOINTS, settings(str(tmp_path / "port")))
    with pytest.raises(InputError, match="cannot be opened"):
        driver.open()
    driver.stop()
    driver.close()


def test_opening_checks_the_servos_and_writes_nothing(bus, connect):
    bus.freeze(position=[2048, 1500])
    with pytest.raises(InputError, match=r"servo 4 \(knee\) does not answer"):
        connect(ids=[7, 4])
    faults = [
        ({"model": 1284}, "model number 1284"),
        ({"mode": 1}, "(?i)operating mode 1"),
        ({"high": 2060}, "position limits allow"),
        ({"low": [0, 1400], "position": [2048, 1300]}, "outside its position limits"),
    ]
    if bus.maker == "feetech":
        faults += [({"phase": 4}, "speed profile"), ({"resolution": 2}, "resolution 2")]
    else:
        faults += [({"position": 4100}, "past its encoder's end")]
    sound = bus.registers()
    for registers, complaint in faults:
        bus.poke(**registers)
        with pytest.raises(InputError, match=complaint):
            connect()
        bus.poke(**sound)
    driver = connect("voltage", on_stop="limp")
    with pytest.raises(InputError, match="cannot be opened"):
        connect()
    reading(driver)
    driver.stop()
    driver.close()
    assert bus.writes() == []


def test_readings_are_in_the_models_zeros_and_signs(bus, connect):
    # For a Dynamixel, these bytes spell a packet's header, and so arrive stuffed.
    backwards = {"feetech": 0x8000 + 100, "dynamixel": -100}[bus.maker]
    bus.freeze(position=[0x08FD, 1400], velocity=[backwards, 200])
    unit = {"feetech": COUNT, "dynamixel": 0.02398}[bus.maker]
    driver = connect(ids={"knee": 3, "hip": 7}, zeros={"knee": 1500}, signs={"knee": -1})
    before = time.monotonic()
    found = reading(driver)
    assert before <= found.time <= time.monotonic()
    assert found.position == pytest.approx([253 * COUNT, 100 * COUNT])
    assert found.velocity == pytest.approx([-100 * unit, -200 * unit], rel=1e-3)
    if bus.maker == "feetech":
        driver.close()
        bus.poke(phase=8)
        assert reading(connect()).velocity[0] == pytest.approx(-5000 * COUNT)


def test_the_goal_comes_before_the_torque_and_what_is_borrowed_goes_back(bus, connect):
    bus.poke(goal=4000, profile_speed=30, profile_acceleration=5, i=2, d=9)
    if bus.maker == "feetech":
        bus.poke(lock=0)
    before, kp = bus.registers(), KP[bus.maker]
    driver = connect("voltage")
    sent = driver.write(commanding([0.3, 0.2], kp=kp, kd=4))
    assert sent.target == pytest.approx([196 * COUNT, 130 * COUNT])
    assert np.array(sent[1:]).tolist() == [[0, 0], [kp, kp], [4, 4], [0, 0]]
    order = [name for name, _ in bus.writes()]
    assert order.index("goal") < order.index("profile_speed") < order.index("p")
    assert order.index("p") < order.index("torque")
    during = {"goal": [2244, 1370], "torque": [1, 1], "p": [kp, kp], "d": [4, 4], "i": [0, 0]}
    during |= {"profile_speed": [0, 0], "profile_acceleration": [0, 0]}
    assert bus.registers().items() >= during.items()
    until(lambda: reading(driver).position == pytest.approx([0.3, 0.2], abs=0.05))
    driver.close()
    after = bus.registers()
    changed = {name for name in before if after[name] != before[name]}
    assert changed - {"velocity"} == {"goal", "torque", "position"}
    assert bus.eeprom_writes() == 0


def test_under_pd_the_servos_keep_their_gains(bus, connect):
    driver = connect("pd")
    driver.check(commanding([[0, 0]], kp=17.8, kd=0.3), "pd")
    assert driver.write(commanding([0, 0], kp=17.8, kd=0.3)).kp.tolist() == [17.8, 17.8]
    assert not {"p", "i", "d"} & {name for name, _ in bus.writes()}


def test_a_target_past_the_limits_never_enables_torque(bus, connect):
    bus.poke(high=2200)
    driver = connect()
    for target in (0.5, math.nan):
        with pytest.raises(DriverFault, match=r"servo 7 \(hip\) cannot go"):
            driver.write(commanding([target, 0]))
    assert bus.writes() == []
    assert driver.write(commanding([160 * COUNT, 0])).target[0] == pytest.approx(152 * COUNT)


def test_a_stop_holds_a_fresh_position_else_the_last_goal_or_goes_limp(bus, connect, monkeypatch):
    monkeypatch.setattr(servo_bus, "FRESH_SECONDS", 60)
    bus.freeze(position=[2100, 1450])
    driver = connect()
    driver.write(commanding([0, 0]))
    reading(driver)
    driver.stop()
    bus.poke(position=[2090, 1460])
    reading(driver)
    driver.stop()
    assert bus.registers().items() >= {"goal": [2100, 1450], "torque": [1, 1]}.items()

    driver.write(commanding([0, 0]))
    bus.fail("silent", reads=1)
    assert driver.read() is None
    driver.stop()
    assert bus.registers().items() >= {"goal": [2048, 1500], "torque": [1, 1]}.items()
    driver.close()

    driver = connect(on_stop="limp")
    for _ in range(2):
        driver.write(commanding([0, 0]))
        assert bus.registers()["torque"] == [1, 1]
        driver.stop()
        assert bus.registers()["torque"] == [0, 0]


def test_spoilt_replies_are_counted_and_never_pass_for_new_ones(bus, connect):
    bus.freeze(position=[2048, 1500])
    driver = connect()
    for step, fault in enumerate(("drop", "checksum", "silent", "late", "babble"), 1):
        lost = driver.lost
        bus.fail(fault, reads=4)
        assert [driver.read() for _ in range(4)] == [None] * 4, fault
        assert driver.lost == lost + 4
        bus.fail(None)
        bus.poke(position=[2048 + step, 1500 - step])
        assert reading(driver).position == pytest.approx([step * COUNT] * 2), fault


def test_a_hardware_error_or_a_vanished_port_is_a_fault(bus, connect):
    driver = connect()
    driver.write(commanding([0, 0]))
    for bit, words in ((0x20, "overload"), (0x04, "overheating"), (0x01, "a supply voltage")):
        bus.poke(error=[0, bit])
        with pytest.raises(DriverFault, match=rf"servo 3 \(knee\) reports {words}"):
            reading(driver)
    bus.unplug()
    for call in (driver.read, lambda: driver.write(commanding([0, 0])), driver.stop):
        with pytest.raises(DriverFault, match="failed or gone"):
            call()
    driver.close()


@only("feetech")
def test_the_eeprom_stays_locked_unless_the_gains_are_seen_to_be_back(bus, connect):
    bus.poke(lock=0)
    driver = connect("voltage")
    driver.write(commanding([0, 0], kp=10))
    bus.fail("silent")
    driver.close()
    assert bus.registers().items() >= {"lock": [1, 1], "p": [32, 32], "d": [32, 32]}.items()
    assert bus.eeprom_writes() == 0


@only("dynamixel")
def test_the_watchdog_trips_on_silence_and_is_off_after_a_stop(bus, connect, monkeypatch):
    monkeypatch.setattr(dynamixel, "WATCHDOG_SECONDS", 0.4)
    bus.poke(homing_offset=[0, -100], watchdog=255)
    driver = connect()
    driver.write(commanding([0.1, 0.1]))
    until(lambda: bus.registers()["watchdog"] == [255, 0])
    with pytest.raises(DriverFault, match="watchdog"):
        reading(driver)
    driver.stop()
    assert bus.registers().items() >= {"watchdog": [0, 0], "torque": [1, 1]}.items()


@pytest.fixture
def robot(bus, tmp_path):
    (tmp_path / "leg.xml").write_text(leg(**STATED))
    motor = MOTOR | {"duty_gain": MAKERS[bus.maker].duty_gain}
    driver = settings(bus.port, latency=0.015)
    lines = ['model = "leg.xml"', 'base = "fixed"', 'motor = "voltage"', "[parameters]"]
    lines += [f'"actuator.*.{name}" = {value}' for name, value in motor.items()]
    lines += ["[driver]", *(f"{key} = {value!r}" for key, value in driver.items())]
    (tmp_path / "robot.toml").write_text("\n".join(lines))
    return tmp_path / "robot.toml"


def recorded(bus, robot, seconds, fault, reads, watchdog):
    """The fault begins a second into the plan, which follows a ramp of 1.5 s."""
    plan = gapmeter.excite(robot, seconds=seconds, kp=KP[bus.maker], kd=0, rate=50, amplitude=0.4)
    bus.fail(fault, after_goals=125, reads=reads)
    out = robot.parent / "runs"
    result = gapmeter.record(
        robot, plan, driver=bus.maker, out=out, confirm=True, watchdog=watchdog, max_speed=10
    )
    return result.trials[0]


# It runs in real time, and a stall of the machine between a stamp and its command spoils the log.
@pytest.mark.flaky(reruns=2)
def test_a_recording_survives_dropped_replies_and_a_fit_finds_what_is_hidden(bus, robot):
    trial = recorded(bus, robot, 5, "drop", reads=3, watchdog=2)
    assert trial.fault is None
    assert 3 <= trial.lost < 125
    free = [*(f"joint.*.{name}" for name in HIDDEN), "actuator.*.delay"]
    fit = gapmeter.fit(
        robot, trial.file, free=free, search=False, model_choice=False, compiled=False, workers=1
    )
    for name, hidden in HIDDEN.items():
        found = [fit.parameters[f"joint.{joint}.{name}"].value for joint in JOINTS]
        assert found == pytest.approx(hidden, rel=0.2), name


@pytest.mark.parametrize(("fault", "reads"), [("drop", 60), ("checksum", 10**9), ("silent", 10**9)])
def test_a_failing_bus_ends_in_a_safe_stop_with_the_data_kept(bus, robot, fault, reads):
    goes_limp = fault == "checksum"
    if goes_limp:
        robot.write_text(robot.read_text() + '\non_stop = "limp"')
    before = bus.registers()
    trial = recorded(bus, robot, 6, fault, reads, watchdog=0.5)
    assert "no fresh state" in trial.fault
    after = bus.registers()
    assert after["torque"] == [0 if goes_limp else 1] * 2
    assert (after["p"], after["d"]) == (before["p"], before["d"])
    assert after.get("watchdog", [0, 0]) == [0, 0]
    if not goes_limp:
        goals = [values for name, values in bus.writes() if name == "goal"]
        assert goals[-3:] == [after["goal"]] * 3
        until(lambda: bus.registers()["position"] == pytest.approx(after["goal"], abs=30))
    assert trial.lost >= 1
    truth = {
        f"joint.{joint}.{name}": value
        for name, hidden in HIDDEN.items()
        for joint, value in zip(JOINTS, hidden, strict=True)
    }
    gap = gapmeter.gap(robot, trial.file, params=truth, workers=1)
    assert gap.horizon > 0.5
    assert gap.rmse < 0.02


@only("feetech")
@pytest.mark.parametrize("position", [1500, 4096 + 1500, 0x8000 + 2596])
def test_a_servo_that_counts_turns_is_refused_before_it_is_told_anything(bus, connect, position):
    bus.freeze(phase=[0x0C, 0x1C], position=[2048, position])
    with pytest.raises(InputError, match=r"servo 3 \(knee\) has phase 28.*bit 4.*makes it 12"):
        connect()
    assert bus.writes() == []


@only("feetech")
def test_a_d_gain_is_not_played_until_its_unit_is_stated(bus, robot):
    known = {"actuator.*.kd_scale": 0.001}
    plan = gapmeter.excite(robot, seconds=0.5, kp=16, kd=4, rate=50, params=known)
    options = {"driver": "feetech", "out": robot.parent / "runs"}
    with pytest.raises(InputError, match="kd_scale"):
        gapmeter.record(robot, plan, **options)
    with pytest.raises(InputError, match="was not confirmed"):
        gapmeter.record(robot, plan, params=known, **options)
