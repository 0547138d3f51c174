"""The Go2's driver, against an emulator. All DDS here is on loopback, with multicast off."""

import struct
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gapmeter
from gapmeter.core.errors import InputError
from gapmeter.recordings.drivers.driver import Command, DriverFault
from gapmeter.recordings.drivers.unitree import driver as unitree
from gapmeter.recordings.drivers.unitree import link
from gapmeter.recordings.drivers.unitree.driver import UnitreeDriver
from gapmeter.recordings.drivers.unitree.messages import LOW_COMMAND, LOW_STATE, checksum, crc
from gapmeter.recordings.drivers.unitree.settings import read_unitree_settings
from gapmeter.recordings.drivers.unitree.states import StateStream

import unitree_emulator as emulator

pytestmark = pytest.mark.slow

JOINTS = ("RR_hip_joint", "RR_thigh_joint", "RR_calf_joint")
LEG = """<mujoco>
<compiler angle="radian"/>
<default>
  <joint axis="0 1 0" range="-1.2 1.2"/><geom type="capsule" size="0.02" contype="0"/>
  <motor ctrlrange="-23.7 23.7"/>
</default>
<worldbody><body name="hip">
  <joint name="RR_hip_joint" axis="1 0 0"/><geom fromto="0 0 0 0 -0.05 0" mass="0.5"/>
  <body name="thigh" pos="0 -0.05 0">
    <joint name="RR_thigh_joint"/><geom fromto="0 0 0 0 0 -0.2" mass="0.6"/>
    <body name="calf" pos="0 0 -0.2">
      <joint name="RR_calf_joint"/><geom fromto="0 0 0 0 0 -0.2" mass="0.2"/>
    </body>
  </body>
</body></worldbody>
<actuator>
  <motor joint="RR_hip_joint"/><motor joint="RR_thigh_joint"/><motor joint="RR_calf_joint"/>
</actuator>
</mujoco>"""
HIDDEN = {
    "armature": [0.02, 0.015, 0.03],
    "damping": [0.2, 0.3, 0.15],
    "friction": [0.15, 0.1, 0.25],
}
LOOPBACK = {"interface": "lo"}
PATIENCE = 20
# From a public printout of a standing Go2's /lowstate: the IMU's vectors, then q, dq and tau_est.
REAL_FLOATS = """
    -0.94954824 0.011745867 0.0023463448 -0.31339234 -0.008522115 0.0074568503 0.009587379
    -0.18195933 -0.37229836 9.5492735 -0.023779526 0.0029061988 0.63753927 0.04810357
    0.7854134 -1.5252063 0.037339628 0.83182895 -1.5557417 0.08582428 0.6889887 -1.5667839
    -0.015762031 0.58596987 -1.5222996 0.015502095 -0.019377619 0.03437421 0.0 0.034879714
    -0.02426415 0.03100419 0.04263076 0.02426415 -0.038755238 0.04263076 -0.0040440247
    -1.1626992 -1.5090352 5.83205 0.074214846 -1.7069415 4.646674 1.9295859 3.9828634
    9.435593 -1.1626992 4.6260586 9.957158
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("go2") / "leg.xml"
    path.write_text(LEG)
    return path


@pytest.fixture(scope="module")
def running(model):
    with emulator.emulated_go2(model, HIDDEN) as remote:
        yield remote


@pytest.fixture
def go2(running):
    running.set_faults()
    return running


@pytest.fixture
def driver(go2):
    with closing(UnitreeDriver(JOINTS, go2.settings | {"stop_damping": 2})) as driver:
        driver.open()
        yield driver


def holding(target=0.0, **parts):
    parts = {"target_velocity": 0.0, "kp": 20.0, "kd": 0.5, "feedforward": 0.0} | parts
    return Command(target + np.zeros(3), **{key: np.zeros(3) + x for key, x in parts.items()})


def eventually(attempt):
    deadline = time.monotonic() + PATIENCE
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


def is_damped(go2, kd=3.0):
    last = go2.last_commands()
    return len(last) == 5 and (last[:, :12] == [1, 0, 0, 0, 0, kd]).all()


def bitwise_crc(message):
    register = 0xFFFFFFFF
    for bit in np.unpackbits(np.frombuffer(message, np.uint8)).tolist():
        register = (register << 1 & 0xFFFFFFFF) ^ (0x04C11DB7 * (register >> 31 ^ bit))
    return register


def state_bytes(tick, sound=True, angle=0.0):
    state = emulator.resting_state()
    state.tick, state.motor_state[0].q = tick, angle
    state.crc = emulator.crc_of(emulator.LowState, emulator.values_of(state)) ^ (not sound)
    return state.serialize()


def test_the_crc_gives_the_known_answers():
    # The catalogue's check value of CRC-32/MPEG-2, and what an STM32's unit makes of one word.
    assert bitwise_crc(b"123456789") == 0x0376E6E7
    assert crc(struct.pack("<I", 0x12345678)) == 0xDF8A8A2B


@given(st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=300))
def test_the_crc_is_the_bitwise_one_over_words(words):
    layout = f"{len(words)}I"
    expected = bitwise_crc(struct.pack(f">{layout}", *words))
    assert crc(struct.pack(f"<{layout}", *words)) == expected


def test_a_real_go2s_state_has_this_checksum_and_raises_no_flag():
    state = LOW_STATE.blank()
    imu, motors = state["imu_state"], state["motor_state"][:12]
    vectors = np.split(np.array(REAL_FLOATS.split(), float), [4, 7, 10, 13, 25, 37])
    imu["quaternion"], imu["gyroscope"], imu["accelerometer"], imu["rpy"] = vectors[:4]
    motors["q"], motors["dq"], motors["tau_est"] = vectors[4:]
    motors["mode"], motors["reserve"], imu["temperature"] = 1, (0, 525), 79
    motors["temperature"] = [35, 37, 45, 33, 36, 42, 58, 64, 72, 54, 61, 78]
    motors["lost"] = [5, 8, 9, 10, 6, 7, 12, 6, 5, 5, 5, 5]
    cells = [3825, 3836, 3837, 3837, 3836, 3837, 3836, 3824, *[0] * 7]
    state["bms_state"] = (1, 16, 8, 63, -3630, 17, (31, 30), (32, 32), cells)
    state["head"], state["foot_force"], state["tick"] = (254, 239), (16, 29, 33, 13), 5129489
    state["bit_flag"], state["temperature_ntc1"], state["temperature_ntc2"] = 36, 45, 41
    state["adc_reel"], state["power_v"], state["power_a"] = 0.008056640625, 29.543966, 2.5294502
    assert checksum(state) == 2726957031
    unitree._watch_flags(state)


def test_the_structs_have_the_makers_sizes():
    assert (LOW_COMMAND.fields.itemsize, LOW_STATE.fields.itemsize) == (812, 1180)


def test_the_types_have_the_makers_identifiers():
    # Hashes of every field's name, type and place, as the headers of the C++ SDK have them.
    samples = (link.CommandSample, link.StateSample)
    assert [sample.__idl__.get_type_id().value.hex() for sample in samples] == [
        "52cc8eb0d427d692aa2b20a90540",
        "08f239c471d3a27e67e7c7723184",
    ]


@pytest.mark.parametrize("order", ["Little", "Big"])
def test_a_state_from_cyclones_own_serialiser_is_read_whole(order):
    from cyclonedds.idl._support import Endianness

    sent = emulator.resting_state()
    values = emulator.values_of(sent)
    state = LOW_STATE.decode(sent.serialize(endianness=Endianness[order]))
    assert state.tobytes() == emulator.IN_C[emulator.LowState].pack(*values)
    assert checksum(state) == emulator.crc_of(emulator.LowState, values)
    assert state["motor_state"]["lost"].tolist() == list(range(20))


def test_a_command_is_what_cyclones_own_serialiser_writes():
    expected, message = emulator.idle_command(), LOW_COMMAND.blank()
    message["head"], message["level_flag"], message["motor_cmd"]["mode"] = (0xFE, 0xEF), 0xFF, 1
    for number, motor in enumerate(expected.motor_cmd):
        for place, field in enumerate(["q", "dq", "tau", "kp", "kd"]):
            setattr(motor, field, number + place / 8)
            message["motor_cmd"][field][number] = number + place / 8
    expected.crc = emulator.crc_of(emulator.LowCmd, emulator.values_of(expected))
    message["crc"] = checksum(message)
    assert LOW_COMMAND.encode(message) == expected.serialize()


def test_padding_on_the_wire_is_outside_the_checksum():
    wire = bytearray(state_bytes(2))
    wire[26:28] = b"\xaa\xbb"
    assert StateStream(verify_crc=True).accept(bytes(wire), 0, 0) is not None


def test_each_lost_state_is_counted_once():
    stream, top = StateStream(verify_crc=True), 2**32
    arrivals = [
        *((state_bytes(tick), True, 0) for tick in (top - 4, top - 2, 0, 2)),
        (state_bytes(0), False, 1),
        (state_bytes(4), True, 1),
        (state_bytes(6, sound=False), False, 2),
        (state_bytes(8)[:-4], False, 3),
        (state_bytes(10), True, 3),
        (state_bytes(18), True, 6),
        (state_bytes(16), False, 7),
        (state_bytes(21), True, 7),
    ]
    for wire, returned, lost in arrivals:
        assert (stream.accept(wire, 0, 0) is not None, stream.lost) == (returned, lost)


@pytest.mark.parametrize(
    ("verify_crc", "tick", "accepted"), [(False, 0, 3), (False, 7, 1), (True, 0, 1)]
)
def test_only_a_trusted_simulator_may_leave_the_tick_at_zero(verify_crc, tick, accepted):
    stream = StateStream(verify_crc)
    for sent in range(3):
        stream.accept(state_bytes(tick), sent, sent)
    assert (stream.accepted, stream.lost) == (accepted, 3 - accepted)


def test_a_state_is_timed_by_when_it_was_sent_on_any_clock():
    stream = StateStream(verify_crc=True)
    # Sent, collected, and the time it should get. The robot's clock is then set back, and forward.
    cases = [(500, 1, 1), (500.1, 1.18, 1.1), (20, 1.2, 1.2), (900, 1.3, 1.3), (900.1, 1.45, 1.4)]
    for tick, (sent, now, expected) in enumerate(cases):
        stream.accept(state_bytes(tick), sent, now)
        assert stream.time == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "interface: is missing"),
        ({"interface": 'lo"/>'}, "not an interface's name"),
        (LOOPBACK | {"domian": 1}, "Did you mean 'domain'"),
        (LOOPBACK | {"domain": 1.5}, "not a DDS domain"),
        (LOOPBACK | {"domain": 233}, "not a DDS domain"),
        (LOOPBACK | {"multicast": "no"}, "not true or false"),
        (LOOPBACK | {"peer": "robot"}, "not an IPv4 address"),
        (LOOPBACK | {"peer": "192.0.2.1"}, "not one machine on that interface"),
        (LOOPBACK | {"stop_damping": 0}, "stop_damping: 0 is out of range"),
        (LOOPBACK | {"max_temperature": 500}, "at most 100 °C"),
        ({"interface": "robot0", "multicast": False}, "'peer' is missing"),
        ({"interface": "robot0", "peer": "192.0.2.1"}, "multicast = false"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(settings, message):
    with pytest.raises(InputError, match=message):
        UnitreeDriver(JOINTS, settings)


def test_multicast_is_on_by_default_and_never_on_loopback():
    def configured(**settings):
        return link.configuration(read_unitree_settings(settings))

    assert "AllowMulticast" not in configured(interface="robot0")
    on_loopback = configured(interface="lo", multicast=True)
    assert "<AllowMulticast>false" in on_loopback
    assert '<Peer Address="127.0.0.1"/>' in on_loopback


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cyclonedds", None)
    with pytest.raises(InputError, match=r"\.\[unitree\]"):
        UnitreeDriver(JOINTS, LOOPBACK)


@pytest.mark.parametrize(
    ("joints", "message"),
    [(["FR_knee"], "no joint 'FR_knee'"), (["FR_hip", "fr_hip_joint"], "the same motor")],
)
def test_joints_need_unitrees_names(joints, message):
    with pytest.raises(InputError, match=message):
        UnitreeDriver(joints, LOOPBACK)


@pytest.mark.parametrize(
    ("last", "motor", "message"),
    [
        (holding(), "voltage", 'motor = "pd"'),
        (holding(kp=[20, 400, 20]), "pd", "RR_thigh_joint is given a kp of 400.* 0 to 100"),
        (holding(kd=-1), "pd", "kd of -1, and a Go2 takes 0 to 10"),
        (holding(feedforward=30), "pd", "RR_hip_joint is given a feedforward of 30"),
        (holding(target_velocity=16000), "pd", "target_velocity"),
        (holding(np.nan), "pd", "target of nan"),
    ],
)
def test_a_plan_beyond_a_go2_is_refused(last, motor, message):
    driver, sane = UnitreeDriver(JOINTS, LOOPBACK), holding(feedforward=[0, 0, 30])
    driver.check(Command(*np.stack([sane, sane], axis=1)), "pd")
    with pytest.raises(InputError, match=message):
        driver.check(Command(*np.stack([sane, last], axis=1)), motor)


def test_an_unknown_interface_is_named(monkeypatch):
    monkeypatch.setattr(unitree.socket, "if_nameindex", lambda: [(1, "lo0")])
    with emulator.free_domain() as domain, pytest.raises(InputError, match=r"no interface.*'lo0'"):
        UnitreeDriver(JOINTS, LOOPBACK | {"domain": domain}).open()


def test_no_robot_is_an_error_with_a_cure(monkeypatch):
    monkeypatch.setattr(unitree, "CONNECT_SECONDS", 0.1)
    with emulator.free_domain() as domain, pytest.raises(InputError, match="no Go2 is sending"):
        UnitreeDriver(JOINTS, LOOPBACK | {"domain": domain}).open()


def test_joints_reach_their_own_motors_and_the_rest_are_damped(go2):
    before = go2.ask()
    with closing(UnitreeDriver(["rr_calf", "RR_Hip_Joint", "FL_thigh"], go2.settings)) as driver:
        driver.open()
        assert go2.ask()["accepted"] == before["accepted"]
        command = holding([-0.5, 0.3, 0.1], target_velocity=0.25, kp=[40, 50, 60], feedforward=0.5)

        def arrived():
            driver.write(command)
            reading = driver.read()
            return reading and np.allclose(reading.position, [-0.5, 0.3, 0], atol=0.03) and reading

        reading = eventually(arrived)
        assert reading.time <= time.monotonic()
        names = [f"base.{name}" for name in ("qw", "qx", "qy", "qz", "wx", "wy", "wz")]
        imu = dict(zip(names, emulator.QUATERNION + emulator.GYROSCOPE, strict=True))
        assert reading.others == pytest.approx(imu)
        assert driver.write(command).target[1] == float(np.float32(0.3))

        expected = np.array([[1, 0, 0, 0, 0, 3]] * 12 + [[1, 2.146e9, 16000, 0, 0, 0]] * 8)
        for motor, target, kp in [(8, -0.5, 40), (6, 0.3, 50), (4, 0.1, 60)]:
            expected[motor] = [1, target, 0.25, 0.5, kp, 0.5]
        np.testing.assert_allclose(go2.last_commands()[-1], expected, rtol=1e-6)
    eventually(lambda: is_damped(go2))
    assert go2.ask()["refused"] == before["refused"]


def test_a_silent_robot_is_still_stopped_and_can_be_driven_again(go2, driver):
    go2.set_faults(silent=True)
    for _ in range(2):
        driver.write(holding(0.1))
        eventually(lambda: go2.last_commands()[-1:, 6, 4].any())
        driver.stop()
        driver.stop()
        eventually(lambda: is_damped(go2, kd=2))


def test_nothing_insane_or_garbled_reaches_the_motors(go2, driver):
    before = go2.ask()
    with pytest.raises(DriverFault, match="kp of inf"):
        driver.write(holding(kp=np.inf))
    garbled = emulator.idle_command()
    driver._link.send(garbled.serialize())
    eventually(lambda: go2.ask()["refused"] == before["refused"] + 1)
    assert go2.ask()["accepted"] == before["accepted"]


@pytest.mark.parametrize("fault", ["bad_checksums", "frozen_tick"])
def test_unsound_states_are_lost_and_not_returned(go2, driver, fault):
    go2.set_faults(**{fault: True})
    eventually(lambda: driver.read() is None and driver.lost > 200)
    lost = driver.lost
    while driver.lost < lost + 20:
        assert driver.read() is None
    go2.set_faults()
    assert eventually(driver.read)


def test_checksums_and_flags_can_be_waived_and_frost_is_not_heat(go2, monkeypatch):
    go2.set_faults(bad_checksums=True, bit_flag=0xFF, temperature=-5)
    trusting = go2.settings | {"verify_crc": False, "stop_on_flags": False}
    with closing(UnitreeDriver(JOINTS, trusting)) as driver:
        driver.open()
        assert eventually(driver.read)
    monkeypatch.setattr(unitree, "CONNECT_SECONDS", 2)
    with pytest.raises(InputError, match="verify_crc = false"):
        UnitreeDriver(JOINTS, go2.settings).open()


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"temperature": 81}, "RR_thigh_joint is at 81 °C"),
        ({"motor_error": 0x10}, "RR_thigh_joint reports error flags 0x10"),
        ({"bit_flag": 0xA4}, "motors have stopped answering"),
        ({"sport_mode": True}, "something else is sending commands"),
    ],
)
def test_heat_a_flag_or_a_second_controller_is_a_fault(go2, driver, faults, message):
    driver.write(holding())
    eventually(lambda: not is_damped(go2, kd=2))
    go2.set_faults(**faults)
    with pytest.raises(DriverFault, match=message):
        eventually(lambda: driver.read() and False)
    driver.stop()
    eventually(lambda: is_damped(go2, kd=2))


def test_a_controller_that_starts_before_the_first_command_is_left_alone(go2, driver):
    go2.set_faults(sport_mode=True)
    before = go2.ask()["accepted"]
    with pytest.raises(DriverFault, match="something else"):
        eventually(lambda: driver.read() and False)
    driver.stop()
    assert go2.ask()["accepted"] == before


def test_a_robot_under_another_controller_is_sent_nothing(go2):
    go2.set_faults(sport_mode=True)
    before = go2.ask()["accepted"]
    with closing(UnitreeDriver(JOINTS, go2.settings)) as driver:
        with pytest.raises(InputError, match="End any other controller"):
            driver.open()
        driver.stop()
        with pytest.raises(DriverFault, match="not open"):
            driver.write(holding())
    assert go2.ask()["accepted"] == before


@pytest.mark.parametrize(
    ("faults", "releases"),
    [
        ({}, 0),
        ({"mode": "normal", "sport_mode": True}, 1),
        ({"mode": "ai"}, 1),
        ({"mode": "advanced", "clings": 1}, 2),
    ],
)
def test_whichever_mode_is_on_is_released_before_the_first_command(go2, faults, releases):
    go2.set_faults(**faults)
    before = go2.ask()
    with closing(UnitreeDriver(JOINTS, go2.settings)) as driver:
        driver.open()
        driver.write(holding())
        eventually(lambda: go2.ask()["accepted"] > before["accepted"])
        assert eventually(driver.read)
    eventually(lambda: is_damped(go2))
    after = go2.ask()
    assert [after[key] - before[key] for key in ("contested", "releases")] == [0, releases]


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"clings": 1000}, "does not release its own mode 'mcf'"),
        ({"switcher_error": 7002}, "does not say"),
        ({"knee_torque": 6}, "would fall"),
    ],
)
def test_a_mode_that_cannot_be_released_safely_stops_it(go2, monkeypatch, faults, message):
    monkeypatch.setattr(unitree, "RELEASE_SECONDS", 2, raising=False)
    go2.set_faults(mode="mcf", **faults)
    before = go2.ask()
    with closing(UnitreeDriver(JOINTS, go2.settings)) as driver:
        with pytest.raises(InputError, match=message):
            driver.open()
        driver.stop()
    after = go2.ask()
    assert after["accepted"] == before["accepted"]
    assert (after["releases"] > before["releases"]) == ("clings" in faults)


def test_only_a_simulator_may_lack_the_motion_switcher(model, monkeypatch):
    monkeypatch.setattr(unitree, "RELEASE_SECONDS", 0.5)
    assert read_unitree_settings({"interface": "robot0"}).needs_switcher
    with emulator.emulated_go2(model, HIDDEN, has_switcher=False) as go2:
        with closing(UnitreeDriver(JOINTS, go2.settings)) as driver:
            driver.open()
        with pytest.raises(InputError, match="needs_switcher = false"):
            UnitreeDriver(JOINTS, go2.settings | {"needs_switcher": True}).open()


def test_a_request_has_the_bytes_of_plain_cdr():
    wire = b"\0\1\0\0" + struct.pack("<qqqi?3xI3sxI", 7, 1003, 0, 0, False, 3, b"{}\0", 0)
    request = link.Request.deserialize(wire)
    assert (request.header.identity.api_id, request.parameter) == (1003, "{}")
    assert request.serialize() == wire


def test_a_tick_may_come_twice_but_not_stand_still():
    stream = StateStream(verify_crc=True)
    arrivals = [(2, 0.0, 0.002), (2, 0.0, 0.003), (2, 0.1, 0.0035), (4, 0.2, 0.004), (4, 0.3, 0.1)]
    fates = [
        (stream.accept(state_bytes(tick, angle=angle), sent, sent) is not None, stream.lost)
        for tick, angle, sent in arrivals
    ]
    assert fates == [(True, 0), (False, 0), (True, 0), (True, 0), (False, 1)]


def test_states_that_are_all_sent_twice_are_not_counted_as_lost(go2, driver):
    go2.set_faults(copies=2)
    for _ in range(200):
        eventually(driver.read)
    assert driver.lost < 20


@pytest.fixture(scope="module")
def plan(model):
    return gapmeter.excite(model, seconds=4, kp=20, kd=0.5, amplitude=0.3, rate=250)


def record(model, plan, go2, out):
    # The watchdog is long, as a loaded machine may stall the emulator.
    options = {"driver": "unitree", "options": go2.settings, "watchdog": 1.0}
    return gapmeter.record(model, plan, out=out, confirm=True, **options)


# It runs in real time, and a stall of the machine between a stamp and its command spoils the log.
@pytest.mark.flaky(reruns=2)
def test_a_fit_to_a_recording_finds_the_hidden_parameters(model, plan, go2, tmp_path):
    recorded = record(model, plan, go2, tmp_path)
    assert recorded.fault is None
    eventually(lambda: is_damped(go2))
    free = [f"joint.*.{name}" for name in HIDDEN] + ["actuator.*.delay"]
    fit = gapmeter.fit(model, tmp_path, free=free, search=False, model_choice=False, workers=1)
    for name, hidden in HIDDEN.items():
        found = [fit.parameters[f"joint.{joint}.{name}"].value for joint in JOINTS]
        assert found == pytest.approx(hidden, rel=0.15)


def test_a_few_dropped_packets_are_counted_and_survived(model, plan, go2, tmp_path):
    before = go2.ask()["dropped"]
    go2.set_faults(after=2, drop=12, every=20)
    recorded = record(model, plan, go2, tmp_path)
    assert (recorded.fault, go2.ask()["dropped"] - before) == (None, 12)
    assert recorded.trials[0].lost >= 12


@pytest.mark.parametrize("fault", [{"drop": 1500}, {"bad_checksums": True}, {"silent": True}])
def test_a_failed_link_ends_in_damping_and_keeps_the_data(model, plan, go2, tmp_path, fault):
    # By then the ramp to the plan's start is over, from any pose that a test leaves.
    go2.set_faults(after=3, **fault)
    recorded = record(model, plan, go2, tmp_path)
    assert "no fresh state" in recorded.fault
    eventually(lambda: is_damped(go2))
    truth = {
        f"joint.{joint}.{name}": value
        for name, values in HIDDEN.items()
        for joint, value in zip(JOINTS, values, strict=True)
    }
    assert gapmeter.gap(model, recorded.trials[0].file, params=truth).rmse < 0.02
