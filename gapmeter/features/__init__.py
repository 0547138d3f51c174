"""One folder a command: command.py parses, run.py is the Python function, report.py shows."""
