"""The optimisers. They see a fit only through its `Objective`."""
