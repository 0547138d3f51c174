"""Measured torque as a signal: filtering it with the motion, predicting it, and driving by it."""
