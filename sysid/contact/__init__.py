"""The fit of a robot with joints under contact, by a few linearisations of its windows."""
