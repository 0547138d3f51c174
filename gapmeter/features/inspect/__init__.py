"""`gapmeter inspect`."""
