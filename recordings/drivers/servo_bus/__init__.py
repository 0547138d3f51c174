"""Serial bus servos."""
