"""Search spaces, the objective and the optimisers that fit a simulator to logs."""
