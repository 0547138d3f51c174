"""`gapmeter trials`."""
