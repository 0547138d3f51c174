"""System identification: the parameters under which replays match logs. Start at pipeline.py."""
