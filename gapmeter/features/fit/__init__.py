"""`gapmeter fit`."""
