"""An emulated Go2: plain MuJoCo in real time, in a process of its own, behind DDS on loopback.

It shares no code with the driver. It has its own message types, packing and checksum.
"""

import json
import os
import queue
import socket
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager
from types import SimpleNamespace

import mujoco
import numpy as np
from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct
from cyclonedds.idl.types import array, byte, float32, int16, int32, int64, sequence, uint16, uint32
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

LOOPBACK_ONLY = """<CycloneDDS><Domain>
<General>
  <Interfaces><NetworkInterface name="lo" multicast="false"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><Peers><Peer Address="127.0.0.1"/></Peers>
</Discovery>
</Domain></CycloneDDS>"""
LEGS, PARTS = ("FR", "FL", "RR", "RL"), ("hip", "thigh", "calf")
STEP = 0.001
STEPS_PER_STATE = 2
QUATERNION, GYROSCOPE = [0.8, 0.2, -0.4, 0.4], [0.125, -0.25, 0.5]


def declare(name, package="unitree_go", **fields):
    return make_idl_struct(name, f"{package}.msg.dds_.{name}", fields)


def alike(kind, names):
    return dict.fromkeys(names.split(), kind)


HEADER = {
    "head": array[byte, 2],
    **alike(byte, "level_flag frame_reserve"),
    **alike(array[uint32, 2], "sn version"),
    "bandwidth": uint16,
}
MotorCmd = declare(
    "MotorCmd_", mode=byte, **alike(float32, "q dq tau kp kd"), reserve=array[uint32, 3]
)
BmsCmd = declare("BmsCmd_", off=byte, reserve=array[byte, 3])
LowCmd = declare(
    "LowCmd_",
    **HEADER,
    motor_cmd=array[MotorCmd, 20],
    bms_cmd=BmsCmd,
    wireless_remote=array[byte, 40],
    led=array[byte, 12],
    fan=array[byte, 2],
    gpio=byte,
    **alike(uint32, "reserve crc"),
)
ImuState = declare(
    "IMUState_",
    quaternion=array[float32, 4],
    **alike(array[float32, 3], "gyroscope accelerometer rpy"),
    temperature=byte,
)
MotorState = declare(
    "MotorState_",
    mode=byte,
    **alike(float32, "q dq ddq tau_est q_raw dq_raw ddq_raw"),
    temperature=byte,
    lost=uint32,
    reserve=array[uint32, 2],
)
BmsState = declare(
    "BmsState_",
    **alike(byte, "version_high version_low status soc"),
    current=int32,
    cycle=uint16,
    **alike(array[byte, 2], "bq_ntc mcu_ntc"),
    cell_vol=array[uint16, 15],
)
LowState = declare(
    "LowState_",
    **HEADER,
    imu_state=ImuState,
    motor_state=array[MotorState, 20],
    bms_state=BmsState,
    **alike(array[int16, 4], "foot_force foot_force_est"),
    tick=uint32,
    wireless_remote=array[byte, 40],
    bit_flag=byte,
    adc_reel=float32,
    **alike(byte, "temperature_ntc1 temperature_ntc2"),
    **alike(float32, "power_v power_a"),
    fan_frequency=array[uint16, 4],
    **alike(uint32, "reserve crc"),
)
API = "unitree_api"
Identity = declare("RequestIdentity_", API, **alike(int64, "id api_id"))
RequestHeader = declare(
    "RequestHeader_",
    API,
    identity=Identity,
    lease=declare("RequestLease_", API, id=int64),
    policy=declare("RequestPolicy_", API, priority=int32, noreply=bool),
)
Status = declare("ResponseStatus_", API, code=int32)
ResponseHeader = declare("ResponseHeader_", API, identity=Identity, status=Status)
Request = declare("Request_", API, header=RequestHeader, parameter=str, binary=sequence[byte])
Response = declare("Response_", API, header=ResponseHeader, data=str, binary=sequence[byte])

# Every field in order. At each "|" a C compiler pads to four bytes, and the wire's CDR does not.
HEADER_FORMAT = "2s B B 2I 2I H |"
FORMATS = {
    LowCmd: HEADER_FORMAT + "B 5f 3I" * 20 + "B 3s 40s 12s 2s B I I",
    LowState: HEADER_FORMAT
    + "4f 3f 3f 3f B |"
    + "B 7f B I 2I" * 20
    + "4B i H 2s 2s 15H 4h 4h I 40s B f B B f f 4H I I",
}
IN_C = {kind: struct.Struct(text.replace("|", "0I")) for kind, text in FORMATS.items()}
ON_WIRE = {kind: struct.Struct(text.replace("|", "")) for kind, text in FORMATS.items()}
# Places among a message's values.
COMMAND_MOTORS, STATE_MOTORS, STATE_MOTOR_WIDTH, TICK = slice(8, 188), 22, 12, -14
BIT_FLAG = TICK + 2


def shifted(register, bits):
    for _ in range(bits):
        register = (register << 1) ^ 0x104C11DB7 * (register >> 31)
    return register


CRC_TABLE = shifted(np.arange(1 << 16) << 16, 16).tolist()


def values_of(message):
    if isinstance(message, int | float | bytes):
        return [message]
    parts = message if isinstance(message, list) else vars(message).values()
    return [value for part in parts for value in values_of(part)]


def crc_of(kind, values):
    register = 0xFFFFFFFF
    for word in memoryview(IN_C[kind].pack(*values)).cast("I")[:-1]:
        register ^= word
        register = (register & 0xFFFF) << 16 ^ CRC_TABLE[register >> 16]
        register = (register & 0xFFFF) << 16 ^ CRC_TABLE[register >> 16]
    return register


def carry_plain_values(kind):
    """Cyclone's own serialiser would take most of a core at this rate."""

    def deserialize(wire):
        return SimpleNamespace(values=ON_WIRE[kind].unpack(wire[4:]))

    kind.serialize = lambda sample, **_: b"\0\1\0\0" + ON_WIRE[kind].pack(*sample.values)
    kind.deserialize = deserialize


def resting_state():
    """The unused fields are not zero, so that one out of place shows in the checksum."""
    header = (b"\xfe\xef", 1, 2, [3, 4], [5, 6], 7)
    imu = ImuState(QUATERNION, GYROSCOPE, [0.0, 0.0, 9.81], [0.1, 0.2, 0.3], 79)
    motors = [MotorState(1, *[0.0] * 7, 30, n, [0, 600]) for n in range(20)]
    battery = BmsState(1, 18, 8, 90, -2000, 12, b"\x19\x1a", b"\x1b\x1c", [*range(3900, 3915)])
    feet = ([11, 12, 13, 14], [-1, -2, -3, -4])
    tail = (bytes(range(40)), 36, 0.5, 45, 44, 29.5, 1.25, [21, 22, 23, 24], 9, 0)
    return LowState(*header, imu, motors, battery, *feet, 0, *tail)


def idle_command():
    motors = [MotorCmd(1, *[0.0] * 5, [0, 0, 0]) for _ in range(20)]
    tail = (BmsCmd(0, bytes(3)), bytes(40), bytes(12), bytes(2), 0, 0, 0)
    return LowCmd(b"\xfe\xef", 0xFF, 0, [0, 0], [0, 0], 0, motors, *tail)


class Go2:
    """It keeps its last command standing, and goes on obeying whatever its faults are."""

    def __init__(self, model_file, domain, hidden, has_switcher):
        self.model = mujoco.MjModel.from_xml_path(model_file)
        self.model.opt.timestep = STEP
        self.model.dof_armature[:] = hidden["armature"]
        self.model.dof_damping[:] = hidden["damping"]
        self.model.dof_frictionloss[:] = hidden["friction"]
        self.data = mujoco.MjData(self.model)
        names = [self.model.joint(n).name.split("_") for n in range(self.model.njnt)]
        self.motors = [3 * LEGS.index(leg) + PARTS.index(part) for leg, part, _ in names]
        self.standing = np.zeros((5, len(names)))
        self.state, self.faults, self.planned, self.due = resting_state(), {}, None, None
        self.state.values = values_of(self.state)
        self.rival_command = idle_command()
        self.rival_command.values = values_of(self.rival_command)
        self.pending, self.last_commands = deque(), deque(maxlen=5)
        self.counts = dict.fromkeys(["accepted", "refused", "dropped", "contested", "releases"], 0)
        self.steps = 0

        self.domain = Domain(domain, LOOPBACK_ONLY)
        self.participant = DomainParticipant(domain)
        commands = Topic(self.participant, "rt/lowcmd", LowCmd)
        queued = Qos(Policy.History.KeepLast(1000), Policy.IgnoreLocal.Participant)
        self.reader = DataReader(self.participant, commands, queued)
        self.sport_mode = DataWriter(self.participant, commands)
        self.writer = DataWriter(self.participant, Topic(self.participant, "rt/lowstate", LowState))
        self.calls = self.answers = None
        if has_switcher:
            calls = Topic(self.participant, "rt/api/motion_switcher/request", Request)
            answers = Topic(self.participant, "rt/api/motion_switcher/response", Response)
            self.calls = DataReader(self.participant, calls, queued)
            self.answers = DataWriter(self.participant, answers)
        self.started = time.time()

    def switch(self):
        faults = self.faults
        for call in self.calls.take(10) if self.calls else ():
            if not call.sample_info.valid_data:
                continue
            identity, code, data = call.header.identity, faults.get("switcher_error", 0), ""
            if identity.api_id == 1001:
                data = json.dumps({"form": "0", "name": "" if code else faults.get("mode", "")})
            elif identity.api_id == 1003:
                self.counts["releases"] += 1
                faults["clings"] = faults.get("clings", 0) - 1
                if faults["clings"] < 0:
                    faults.update(mode="", sport_mode=False)
            # An answer to another client comes first.
            other = ResponseHeader(Identity(identity.id + 1, 1001), Status(0))
            self.answers.write(Response(other, '{"name": ""}', []))
            self.answers.write(Response(ResponseHeader(identity, Status(code)), data, []))

    def receive(self):
        for command in self.reader.take(1000):
            if not command.sample_info.valid_data:
                continue
            values = command.values
            if values[:2] != (b"\xfe\xef", 0xFF) or values[-1] != crc_of(LowCmd, values):
                self.counts["refused"] += 1
                continue
            self.counts["accepted"] += 1
            self.counts["contested"] += bool(self.faults.get("mode"))
            motors = np.reshape(values[COMMAND_MOTORS], (20, 9))[:, :6]
            if self.planned and self.due is None and motors[:, 4].any():
                self.due = time.monotonic() + self.planned["after"]
            self.pending.append((command.sample_info.source_timestamp, motors))
            self.last_commands.append(motors)
        if self.due is not None and time.monotonic() >= self.due:
            self.faults, self.planned, self.due = self.planned["faults"], None, None

    def step(self):
        # A command acts from when it was sent, so a stall of this process changes no physics.
        now = (self.started + (self.steps + 0.5) * STEP) * 1e9
        while self.pending and self.pending[0][0] <= now:
            motors = self.pending.popleft()[1][self.motors].T
            self.standing = motors[1:] * (motors[0] == 1)
        q, dq, tau, kp, kd = self.standing
        self.data.qfrc_applied[:] = kp * (q - self.data.qpos) + kd * (dq - self.data.qvel) + tau
        mujoco.mj_step(self.model, self.data)
        self.steps += 1

    def publish(self):
        faults, values = self.faults, self.state.values
        if faults.get("sport_mode"):
            self.sport_mode.write(self.rival_command)
        if faults.get("silent"):
            return
        if (
            faults.get("drop", 0) > 0
            and self.steps // STEPS_PER_STATE % faults.get("every", 1) == 0
        ):
            faults["drop"] -= 1
            self.counts["dropped"] += 1
            return
        for joint, number in enumerate(self.motors):
            q = STATE_MOTORS + STATE_MOTOR_WIDTH * number + 1
            data = self.data
            values[q : q + 4] = data.qpos[joint], data.qvel[joint], 0, data.qfrc_applied[joint]
        values[STATE_MOTORS + STATE_MOTOR_WIDTH * 7 + 8] = faults.get("temperature", 30) % 256
        values[STATE_MOTORS + STATE_MOTOR_WIDTH * 7 + 10] = faults.get("motor_error", 0)
        for calf in (2, 5, 11):  # Those that the tests' one leg lacks.
            values[STATE_MOTORS + STATE_MOTOR_WIDTH * calf + 4] = faults.get("knee_torque", 0)
        values[BIT_FLAG] = faults.get("bit_flag", 36)
        if not faults.get("frozen_tick"):
            values[TICK] = self.steps
        values[-1] = crc_of(LowState, values) ^ bool(faults.get("bad_checksums"))
        for copy in range(faults.get("copies", 1)):
            sent = self.started + (self.steps + copy) * STEP
            self.writer.write(self.state, timestamp=int(sent * 1e9))

    def answer(self, request):
        if "faults" in request:
            self.planned = request
            self.due = None if request["after"] else 0
        self.receive()
        return self.counts | {"last": [motors.tolist() for motors in self.last_commands]}

    def run(self, requests):
        while True:
            time.sleep(max(0, self.started + (self.steps + STEPS_PER_STATE) * STEP - time.time()))
            self.receive()
            for _ in range(STEPS_PER_STATE):
                self.step()
            self.publish()
            self.switch()
            if not requests.empty():
                if not (line := requests.get()):
                    return
                print(json.dumps(self.answer(json.loads(line))), flush=True)


class Remote:
    """The test's end of an emulator."""

    def __init__(self, process, domain):
        self.process, self.domain = process, domain
        self.settings = {"interface": "lo", "multicast": False, "domain": domain}

    def ask(self, **request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def set_faults(self, after=0, **faults):
        """Replace them, now or `after` so many seconds from the next command with a stiffness.

        They are `drop` (so many states, one in `every`), `bad_checksums`, `silent`,
        `frozen_tick`, `temperature` and `motor_error` (of RR_thigh), `bit_flag`, `knee_torque`,
        `copies` of each state, `sport_mode` (commands from the robot itself), the switcher's
        `mode`, which `clings` through so many releases, and its `switcher_error`.
        """
        self.ask(faults=faults, after=after)

    def last_commands(self):
        """(commands, 20 motors, [mode, q, dq, tau, kp, kd])."""
        return np.array(self.ask()["last"])


@contextmanager
def free_domain():
    """A domain that no other test on this machine holds. Its ports are below the ephemeral ones."""
    with socket.socket(socket.AF_UNIX) as lock:
        for turn in range(90):
            domain = 10 + (os.getpid() + turn) % 90
            try:
                lock.bind(f"\0gapmeter-test-domain-{domain}")
            except OSError:
                continue
            yield domain
            return
    raise RuntimeError("every DDS domain is taken")


@contextmanager
def emulated_go2(model_file, hidden, has_switcher=True):
    with free_domain() as domain:
        command = [sys.executable, __file__, str(model_file), str(domain), json.dumps(hidden)]
        command += ["switcher"] * has_switcher
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as process:
            try:
                remote = Remote(process, domain)
                remote.ask()
                yield remote
            finally:
                process.kill()


def main(model_file, domain, hidden, switcher=""):
    requests = queue.SimpleQueue()

    def listen():
        for line in sys.stdin:
            requests.put(line)
        # The test has gone.
        requests.put("")

    carry_plain_values(LowCmd)
    carry_plain_values(LowState)
    threading.Thread(target=listen, daemon=True).start()
    Go2(model_file, int(domain), json.loads(hidden), bool(switcher)).run(requests)


if __name__ == "__main__":
    main(*sys.argv[1:])
