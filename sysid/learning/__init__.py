"""Learns the residual that is added to a physical fit. simulators/actuators/network.py runs it."""
