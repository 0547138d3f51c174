"""Open-loop replay: recorded commands in, simulated states at the recorded stamps out."""
