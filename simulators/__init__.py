"""The robot's model, its parameters, the actuator law and the engines."""
