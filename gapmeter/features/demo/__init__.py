"""`gapmeter demo`."""
