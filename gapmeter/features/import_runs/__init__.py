"""`gapmeter import`."""
