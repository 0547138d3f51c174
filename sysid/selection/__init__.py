"""Model selection: which terms the runs call for, and which they do not."""
