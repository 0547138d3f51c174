"""Parameters put into a simulation that the user owns and steps."""
