"""The robot model, as plain data that every engine builds on."""
