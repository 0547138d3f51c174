"""`gapmeter export`."""
