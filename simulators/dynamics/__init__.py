"""Inverse dynamics: the torques that a held mechanism needs for a motion."""
