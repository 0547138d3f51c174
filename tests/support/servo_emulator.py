"""A bus of servos on a pseudo-terminal, in real time and in a process of its own.

The physics is plain MuJoCo. Neither gapmeter nor a maker's SDK is imported here, so that a
mistake in either does not cancel out.
"""

import json
import math
import os
import select
import subprocess
import sys
import time
import tty

STEP = 0.001
COUNT = 2 * math.pi / 4096
EVERYONE = 254
PING, READ, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x82, 0x83
MOTOR = {"torque_constant": 1.2, "resistance": 2.7, "supply_voltage": 7.4, "max_duty": 0.97}


class Feetech:
    duty_gain = 0.166
    address_bytes = 1
    eeprom_end = 40
    # name: (address, bytes, value at the start)
    table = {  # noqa: RUF012
        "model": (3, 2, 777),
        "low": (9, 2, 0),
        "high": (11, 2, 4095),
        "phase": (18, 1, 12),
        "p": (21, 1, 32),
        "d": (22, 1, 32),
        "i": (23, 1, 0),
        "resolution": (30, 1, 1),
        "mode": (33, 1, 0),
        "torque": (40, 1, 0),
        "profile_acceleration": (41, 1, 0),
        "goal": (42, 2, 0),
        "profile_speed": (46, 2, 0),
        "lock": (55, 1, 1),
        "position": (56, 2, 0),
        "velocity": (58, 2, 0),
        "error": (65, 1, 0),
    }

    @staticmethod
    def split(stream):
        """(id, instruction, parameters) or None if unsound, and its length; 0 until it is whole."""
        if len(stream) < 4 or len(stream) < stream[3] + 4:
            return None, 0
        packet = stream[: stream[3] + 4]
        is_sound = packet[:2] == b"\xff\xff" and sum(packet[2:]) % 256 == 255
        return (packet[2], packet[4], packet[5:-1]) if is_sound else None, len(packet)

    @staticmethod
    def status(servo_id, error, data):
        body = bytes([servo_id, len(data) + 2, error]) + data
        return b"\xff\xff" + body + bytes([255 - sum(body) % 256])

    @staticmethod
    def speed(servo, velocity):
        fifties = round(velocity / COUNT / 50)
        return abs(fifties) * (50 if servo["phase"] & 4 else 1) + (32768 if fifties < 0 else 0)


class Dynamixel:
    duty_gain = 0.0066
    address_bytes = 2
    eeprom_end = 64
    table = {  # noqa: RUF012
        "model": (0, 2, 1020),
        "firmware": (6, 1, 45),
        "mode": (11, 1, 3),
        "homing_offset": (20, 4, 0),
        "high": (48, 4, 4095),
        "low": (52, 4, 0),
        "torque": (64, 1, 0),
        "error": (70, 1, 0),
        "d": (80, 2, 0),
        "i": (82, 2, 0),
        "p": (84, 2, 800),
        "watchdog": (98, 1, 0),
        "profile_acceleration": (108, 4, 0),
        "profile_speed": (112, 4, 0),
        "goal": (116, 4, 0),
        "velocity": (128, 4, 0),
        "position": (132, 4, 0),
    }

    @staticmethod
    def crc(data):
        remainder = 0
        for byte in data:
            remainder ^= byte << 8
            for _ in range(8):
                remainder = remainder << 1 ^ (0x18005 if remainder & 0x8000 else 0)
        return remainder.to_bytes(2, "little")

    @classmethod
    def split(cls, stream):
        if len(stream) < 7 or len(stream) < (length := 7 + stream[5] + 256 * stream[6]):
            return None, 0
        packet = stream[:length]
        is_sound = packet[:4] == b"\xff\xff\xfd\x00" and cls.crc(packet[:-2]) == packet[-2:]
        body = packet[7:-2].replace(b"\xff\xff\xfd\xfd", b"\xff\xff\xfd")
        return (packet[4], body[0], body[1:]) if is_sound else None, length

    @classmethod
    def status(cls, servo_id, error, data):
        body = bytes([0x55, 0x80 if error else 0]) + data
        body = body.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
        packet = bytes([255, 255, 253, 0, servo_id]) + (len(body) + 2).to_bytes(2, "little") + body
        return packet + cls.crc(packet)

    @staticmethod
    def speed(servo, velocity):
        return round(velocity * 60 / (2 * math.pi) / 0.229)


MAKERS = {"feetech": Feetech, "dynamixel": Dynamixel}


class Servo:
    """A control table, by address and by name."""

    def __init__(self, maker):
        self.table, self.memory = maker.table, bytearray(256)
        for name, (_, _, value) in maker.table.items():
            self[name] = value

    def __getitem__(self, name):
        address, size, _ = self.table[name]
        return int.from_bytes(self.memory[address : address + size], "little")

    def __setitem__(self, name, value):
        address, size, _ = self.table[name]
        self.memory[address : address + size] = (value % 256**size).to_bytes(size, "little")


class Bus:
    """The emulator's own side. `Emulator` calls the public methods from the test's process."""

    def __init__(self, line, maker, xml, ids, zeros, signs):
        import mujoco

        self._mujoco, self._line, self._maker = mujoco, line, MAKERS[maker]
        self._model = mujoco.MjModel.from_xml_string(xml)
        self._model.opt.timestep = STEP
        self._data = mujoco.MjData(self._model)
        self._servos = {servo_id: Servo(self._maker) for servo_id in ids}
        self._zeros, self._signs = zeros, signs
        self._start = self._last_heard = time.monotonic()
        self._stream, self._held_back, self._is_frozen = b"", b"", False
        self._fault, self._fault_after, self._fault_left = None, 0, 0
        self._goals = self._eeprom_writes = 0
        self._writes = []

    def registers(self):
        return {
            name: [servo[name] for servo in self._servos.values()] for name in self._maker.table
        }

    def poke(self, **values):
        """Each value is one for all the servos, or a list."""
        for name, value in values.items():
            for index, servo in enumerate(self._servos.values()):
                servo[name] = value[index] if isinstance(value, list) else value

    def freeze(self, **values):
        """Stop the physics, so that a poked position and velocity stay."""
        self._is_frozen = True
        self.poke(**values)

    def fail(self, fault, after_goals=0, reads=10**9):
        """Once that many more goals have come, spoil that many sync reads.

        "drop" and "checksum" spoil the last servo's reply; "silent" loses every reply, though
        commands still arrive; "late" answers each read with the replies to the one before;
        "babble" sends noise; "overload" flags the last servo.
        """
        self._fault, self._fault_after, self._fault_left = fault, self._goals + after_goals, reads

    def writes(self):
        """[register, values] for each sync write so far."""
        return self._writes

    def eeprom_writes(self):
        return self._eeprom_writes

    def advance(self):
        now = time.monotonic()
        while not self._is_frozen and self._data.time + STEP / 2 < now - self._start:
            for index, servo in enumerate(self._servos.values()):
                self._data.qfrc_applied[index] = self._torque(index, servo)
            self._mujoco.mj_step(self._model, self._data)
        for index, servo in enumerate(self._servos.values()):
            if not self._is_frozen:
                servo["position"] = self._count(index)
                velocity = self._signs[index] * self._data.qvel[index]
                servo["velocity"] = self._maker.speed(servo, velocity)
            is_watched = (
                self._maker is Dynamixel and servo["torque"] and 0 < servo["watchdog"] < 128
            )
            if is_watched and now - self._last_heard > 0.02 * servo["watchdog"]:
                servo["watchdog"], servo["goal"] = 255, servo["position"]
        if self._fault == "babble":
            os.write(self._line, bytes(range(200)))

    def hear(self, data):
        self._stream += data
        while True:
            packet, length = self._maker.split(self._stream)
            if not length:
                return
            self._stream = self._stream[length:]
            if packet:
                self._last_heard = time.monotonic()
                self._obey(*packet)

    def _count(self, index):
        return round(self._zeros[index] + self._signs[index] * self._data.qpos[index] / COUNT)

    def _torque(self, index, servo):
        if not servo["torque"]:
            return 0.0
        velocity = self._data.qvel[index]
        error = self._signs[index] * (servo["goal"] - self._count(index)) * COUNT
        duty = self._maker.duty_gain * (servo["p"] * error - servo["d"] * STEP * velocity)
        volts = MOTOR["supply_voltage"] * min(max(duty, -MOTOR["max_duty"]), MOTOR["max_duty"])
        constant = MOTOR["torque_constant"]
        return constant * (volts - constant * velocity) / MOTOR["resistance"]

    def _obey(self, servo_id, instruction, parameters):
        width = self._maker.address_bytes
        address = int.from_bytes(parameters[:width], "little")
        size = int.from_bytes(parameters[width : 2 * width], "little")
        rest = parameters[2 * width :]
        if servo_id == EVERYONE and instruction == SYNC_WRITE:
            self._store(address, size, rest)
        elif servo_id == EVERYONE and instruction == SYNC_READ:
            self._answer([each for each in rest if each in self._servos], address, size)
        elif servo_id in self._servos and instruction == READ:
            os.write(self._line, self._status(servo_id, address, size))
        elif servo_id in self._servos and instruction == PING:
            servo = self._servos[servo_id]
            about = b"" if self._maker is Feetech else servo.memory[0:2] + servo.memory[6:7]
            os.write(self._line, self._maker.status(servo_id, servo["error"], bytes(about)))

    def _store(self, address, size, entries):
        names = {(at, length): name for name, (at, length, _) in self._maker.table.items()}
        name, values = names.get((address, size), address), []
        for at in range(0, len(entries), size + 1):
            servo, data = self._servos[entries[at]], entries[at + 1 : at + 1 + size]
            values.append(int.from_bytes(data, "little"))
            if self._maker is Dynamixel and name == "goal" and servo["watchdog"] == 255:
                continue
            is_locked = self._maker is Feetech and servo["lock"]
            self._eeprom_writes += address < self._maker.eeprom_end and not is_locked
            servo.memory[address : address + size] = data
            if self._maker is Feetech and name == "goal":
                servo["torque"] = 1
        self._goals += name == "goal"
        self._writes.append([name, values])

    def _status(self, servo_id, address, size):
        servo = self._servos[servo_id]
        data = bytes(servo.memory[address : address + size])
        return self._maker.status(servo_id, servo["error"], data)

    def _answer(self, ids, address, size):
        fault = self._fault if self._goals >= self._fault_after and self._fault_left else None
        self._fault_left -= fault is not None
        if fault == "overload":
            self._servos[ids[-1]]["error"] = 0x20
        replies = [self._status(servo_id, address, size) for servo_id in ids]
        if fault == "drop":
            replies.pop()
        elif fault == "checksum":
            replies[-1] = replies[-1][:-1] + bytes([replies[-1][-1] ^ 0x10])
        elif fault in ("silent", "babble"):
            replies = []
        outgoing, self._held_back = self._held_back, b""
        if fault == "late":
            self._held_back = b"".join(replies)
        else:
            outgoing += b"".join(replies)
        os.write(self._line, outgoing)


class Emulator:
    """Starts a `Bus` on the pseudo-terminal `port`, and passes calls on to it."""

    def __init__(self, maker, xml, ids, zeros, signs):
        self.maker = maker
        self._process = subprocess.Popen(
            [sys.executable, __file__, json.dumps([maker, xml, ids, zeros, signs])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.port = json.loads(self._process.stdout.readline())

    def __getattr__(self, method):
        def call(*arguments, **options):
            print(json.dumps([method, arguments, options]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())

        return call

    def unplug(self):
        if self._process.poll() is None:
            self._process.kill()
            self._process.communicate()


def serve(*description):
    line, terminal = os.openpty()
    tty.setraw(terminal)
    os.set_blocking(line, False)
    bus = Bus(line, *description)
    print(json.dumps(os.ttyname(terminal)), flush=True)
    while True:
        ready, _, _ = select.select([line, sys.stdin], [], [], 0.004)
        try:
            bus.advance()
            # All that was sent before a call is heard before it.
            while select.select([line], [], [], 0)[0]:
                bus.hear(os.read(line, 4096))
        except BlockingIOError:
            pass  # Nobody is listening, and what was said is lost, as on a wire.
        if sys.stdin in ready:
            if not (request := sys.stdin.readline()):
                return
            method, arguments, options = json.loads(request)
            print(json.dumps(getattr(bus, method)(*arguments, **options)), flush=True)


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
