"""The `[driver]` table of a Unitree Go2."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from gapmeter.core.settings import Section
from gapmeter.core.spelling import option

MAX_KD = 10.0
_LOOPBACK = "lo"
_MAX_DOMAIN = 232
_KEYS = (
    "interface",
    "domain",
    "multicast",
    "peer",
    "stop_damping",
    "max_temperature",
    "verify_crc",
    "stop_on_flags",
    "needs_switcher",
)


class UnitreeSettings(NamedTuple):
    """`peer` is None where the robot is found by multicast."""

    interface: str
    domain: int
    peer: str | None
    stop_damping: float
    max_temperature: float
    verify_crc: bool
    stop_on_flags: bool
    needs_switcher: bool

    @property
    def on_loopback(self) -> bool:
        return self.interface == _LOOPBACK


def where() -> str:
    """How an error names this driver."""
    return option("driver", "unitree")


def read_unitree_settings(entries: Mapping[str, Any]) -> UnitreeSettings:
    section = Section(where(), "driver", entries).allowing(*_KEYS)
    interface = _interface(section)
    domain = section.number("domain", 0.0)
    if not (domain.is_integer() and 0 <= domain <= _MAX_DOMAIN):
        raise section.error(
            "domain",
            f"{domain:g} is not a DDS domain",
            f"Give a whole number from 0 to {_MAX_DOMAIN}; a Go2 is on 0",
        )
    return UnitreeSettings(
        interface,
        int(domain),
        _peer(section, interface == _LOOPBACK),
        _positive(section, "stop_damping", 3.0, MAX_KD, "N·m·s/rad"),
        _positive(section, "max_temperature", 80.0, 100.0, "°C"),
        section.flag("verify_crc", True),
        section.flag("stop_on_flags", True),
        section.flag("needs_switcher", interface != _LOOPBACK),
    )


def _interface(section: Section) -> str:
    cure = "Name the network interface that the robot is plugged into, as `ip link` lists it"
    if "interface" not in section:
        raise section.error("interface", "is missing", cure)
    interface = section.text("interface").strip()
    if not re.fullmatch(r"[\w.:-]+", interface, re.ASCII):
        raise section.error("interface", f"{interface!r} is not an interface's name", cure)
    return interface


def _peer(section: Section, on_loopback: bool) -> str | None:
    if section.flag("multicast", True) and not on_loopback:
        if "peer" in section:
            raise section.error("peer", "is not used with multicast", "Set multicast = false")
        return None
    text = section.text("peer", "127.0.0.1" if on_loopback else None).strip()
    try:
        peer = IPv4Address(text)
    except ValueError:
        raise section.error(
            "peer", f"{text!r} is not an IPv4 address", "Give the robot's address in numbers"
        ) from None
    if peer.is_multicast or peer.is_unspecified or peer.is_loopback != on_loopback:
        raise section.error(
            "peer",
            f"{peer} is not one machine on that interface",
            "Give the robot's address, and the interface that it is plugged into",
        )
    return str(peer)


def _positive(section: Section, key: str, default: float, most: float, unit: str) -> float:
    value = section.number(key, default)
    if not 0 < value <= most:
        raise section.error(
            key, f"{value:g} is out of range", f"Give more than 0 and at most {most:g} {unit}"
        )
    return value
