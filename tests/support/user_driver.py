"""A user's driver for the tests of `record`: a synthetic robot that follows its targets exactly."""

import os
import time
from pathlib import Path

import numpy as np

import gapmeter


class Follower(gapmeter.Driver):
    """The plan has begun once a command carries the mark: a target velocity, which no ramp has."""

    is_hardware = False

    def open(self):
        self.position = np.full(len(self.joints), float(self.settings.get("start", 0)))
        self.played = 0
        self.note("open")

    def read(self):
        return gapmeter.Reading(time.monotonic(), self.position, 0 * self.position)

    def write(self, command):
        self.position = command.target.copy()
        self.played += bool(command.target_velocity.any())
        self.note("play" if command.target_velocity.any() else "ramp", command.target[0])

    def stop(self):
        self.played = 0
        self.note("stop")

    def close(self):
        self.note("close")

    def note(self, event, value=0.0):
        """In a file, which outlives a killed process."""
        with Path(self.settings["journal"]).open("a") as file:
            print(event, time.monotonic(), value, file=file)


class Signalled(Follower):
    def read(self):
        if self.played == self.settings["after"]:
            os.kill(os.getpid(), self.settings["signal"])
        return super().read()


class Unstoppable(Signalled):
    def stop(self):
        raise gapmeter.DriverFault("no answer")


class OnAFullDisk(Follower):
    """No file of this process can grow past `bytes`, as on a disk with that much room."""

    def write(self, command):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (self.settings["bytes"],) * 2)
        super().write(command)

    def note(self, event, value=0.0):
        if event not in ("ramp", "play"):
            super().note(event, value)
