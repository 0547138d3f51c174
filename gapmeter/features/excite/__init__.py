"""`gapmeter excite`."""
