"""Carries the Go2's messages over Cyclone DDS. Importing this needs the extra `unitree`."""

import json
import time
from typing import Any

import numpy as np
from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import IdlStruct, make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from gapmeter.recordings.drivers.driver import DriverFault
from gapmeter.recordings.drivers.unitree.messages import LOW_COMMAND, LOW_STATE, MessageType
from gapmeter.recordings.drivers.unitree.settings import UnitreeSettings

_IDL_NUMBERS = {
    # Not uint8, which Cyclone 0.10 on the robot does not know. It describes these as octets.
    "u1": types.byte,
    "u2": types.uint16,
    "u4": types.uint32,
    "i2": types.int16,
    "i4": types.int32,
    "f4": types.float32,
}
_IDL_STRUCTS = {
    "motor_cmd": "MotorCmd_",
    "bms_cmd": "BmsCmd_",
    "imu_state": "IMUState_",
    "motor_state": "MotorState_",
    "bms_state": "BmsState_",
}
TOPIC = "rt/api/motion_switcher"
_CHECK_MODE, _RELEASE_MODE = 1001, 1003
_BACKLOG = 16


def configuration(settings: UnitreeSettings) -> str:
    """Cyclone's settings in full, so that none come from the environment."""
    general = f'<Interfaces><NetworkInterface name="{settings.interface}"/></Interfaces>'
    discovery = ""
    if settings.peer is not None:
        general += "<AllowMulticast>false</AllowMulticast>"
        discovery = (
            "<Discovery><ParticipantIndex>auto</ParticipantIndex>"
            f'<Peers AddLocalhost="false"><Peer Address="{settings.peer}"/></Peers></Discovery>'
        )
    return f"<CycloneDDS><Domain><General>{general}</General>{discovery}</Domain></CycloneDDS>"


class Link:
    """Its writer is made at once, as the robot drops commands until it has discovered it."""

    # How many states wait between two reads. Older ones are discarded.
    backlog = 64

    def __init__(self, settings: UnitreeSettings) -> None:
        try:
            self._domain = Domain(settings.domain, configuration(settings))
            self._participant = DomainParticipant(settings.domain)
            states = Topic(self._participant, LOW_STATE.topic, StateSample)
            commands = Topic(self._participant, LOW_COMMAND.topic, CommandSample)
            # Best effort matches any writer, and never holds a new state back for a lost one.
            unreliable = Policy.Reliability.BestEffort
            self._states = DataReader(
                self._participant, states, Qos(unreliable, Policy.History.KeepLast(self.backlog))
            )
            self._other_commands = DataReader(
                self._participant, commands, Qos(unreliable, Policy.IgnoreLocal.Participant)
            )
            # The default, as the maker's is: reliable and one deep, so it never blocks.
            self._writer = DataWriter(self._participant, commands)
            self.switcher = MotionSwitcher(self._participant)
        except DDSException as error:
            raise DriverFault(f"DDS did not start on {settings.interface}: {error}") from None

    def is_heard(self) -> bool:
        return bool(self._writer.get_matched_subscriptions())

    def take_states(self) -> list[tuple[bytes, float]]:
        """Those that came since the last call, each with the time of the robot's clock."""
        return [
            (sample.wire, sample.sample_info.source_timestamp * 1e-9)
            for sample in _take(self._states, self.backlog)
        ]

    def heard_other_controller(self) -> bool:
        """Whether anything else has sent a command since the last call."""
        return bool(_take(self._other_commands, 2))

    def send(self, wire: bytes) -> None:
        try:
            self._writer.write(CommandSample(wire))
        except DDSException as error:
            raise DriverFault(f"a command could not be sent: {error}") from None

    def close(self) -> None:
        # The binding has no other way to delete an entity, and a traceback may hold references.
        for entity in (self._writer, self._participant, self._domain):
            entity.__del__()


def _take(reader: Any, most: int) -> list[Any]:
    try:
        return [sample for sample in reader.take(most) if sample.sample_info.valid_data]
    except DDSException as error:
        raise DriverFault(f"the link could not be read: {error}") from None


def _idl_type(kind: np.dtype[Any], name: str) -> Any:
    if kind.fields:
        members = {
            key: _idl_type(field[0], _IDL_STRUCTS.get(key, ""))
            for key, field in kind.fields.items()
        }
        return make_idl_struct(name, f"unitree_go.msg.dds_.{name}", members, dataclassify=False)
    if kind.shape:
        return types.array[_idl_type(kind.base, name), kind.shape[0]]
    return _IDL_NUMBERS[kind.str[1:]]


def _sample_type(message: MessageType) -> Any:
    """A DDS type whose samples hold the wire's bytes as they are."""

    def keep(sample: IdlStruct, wire: bytes) -> None:
        sample.wire = wire

    sample_type = _idl_type(message.fields, message.name)
    sample_type.__init__ = keep
    sample_type.serialize = lambda sample, **_: sample.wire
    sample_type.deserialize = sample_type
    sample_type.deserialize_key = lambda _: None
    return sample_type


StateSample, CommandSample = _sample_type(LOW_STATE), _sample_type(LOW_COMMAND)


def _struct(name: str, **members: Any) -> Any:
    return make_idl_struct(name, f"unitree_api.msg.dds_.{name}", members)


_Identity = _struct("RequestIdentity_", id=types.int64, api_id=types.int64)
_Lease = _struct("RequestLease_", id=types.int64)
_Policy = _struct("RequestPolicy_", priority=types.int32, noreply=bool)
_Header = _struct("RequestHeader_", identity=_Identity, lease=_Lease, policy=_Policy)
_Status = _struct("ResponseStatus_", code=types.int32)
_ResponseHeader = _struct("ResponseHeader_", identity=_Identity, status=_Status)
_OCTETS = types.sequence[types.byte]
Request = _struct("Request_", header=_Header, parameter=str, binary=_OCTETS)
Response = _struct("Response_", header=_ResponseHeader, data=str, binary=_OCTETS)


class MotionSwitcher:
    """Each call waits at most `timeout` seconds for its answer."""

    def __init__(self, participant: Any) -> None:
        self._writer = DataWriter(participant, Topic(participant, f"{TOPIC}/request", Request))
        responses = Topic(participant, f"{TOPIC}/response", Response)
        self._reader = DataReader(participant, responses, Qos(Policy.History.KeepLast(_BACKLOG)))

    def is_there(self) -> bool:
        return bool(self._reader.get_matched_publications())

    def mode(self, timeout: float) -> str | None:
        """The name of the one that is on, "" if none is, and None if the robot does not say."""
        try:
            name = json.loads(self._call(_CHECK_MODE, timeout))["name"]
        except (ValueError, KeyError, TypeError, RecursionError):
            return None
        return name if isinstance(name, str) else None

    def release(self, timeout: float) -> None:
        """Only `mode` shows whether it worked."""
        self._call(_RELEASE_MODE, timeout)

    def _call(self, api: int, timeout: float) -> str:
        """The answer's data, which is empty after a failure. Others' answers come here too."""
        identity, deadline = _Identity(time.monotonic_ns(), api), time.monotonic() + timeout
        try:
            self._writer.write(Request(_Header(identity, _Lease(0), _Policy(0, False)), "{}", []))
            while time.monotonic() < deadline:
                for response in self._reader.take(_BACKLOG):
                    if response.sample_info.valid_data and response.header.identity == identity:
                        return "" if response.header.status.code else str(response.data)
                time.sleep(0.01)
        except DDSException as error:
            raise DriverFault(f"the motion switcher could not be asked: {error}") from None
        return ""
