"""What a fit compares. residual.py has the interface, and trajectories.py the usual one."""
