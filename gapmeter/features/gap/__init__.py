"""`gapmeter gap`."""
