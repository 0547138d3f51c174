"""Payloads and torque constants, from the torques of runs under different loads."""
