"""Planning over beliefs, with flows and value functions as the preconditions of skills."""
