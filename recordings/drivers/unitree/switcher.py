"""The Go2's motion switcher, which turns its own controllers off. It needs the extra `unitree`."""

import json
import time
from typing import Any

from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from gapmeter.recordings.drivers.driver import DriverFault

TOPIC = "rt/api/motion_switcher"
_CHECK_MODE, _RELEASE_MODE = 1001, 1003
_BACKLOG = 16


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
