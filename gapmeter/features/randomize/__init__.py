"""`gapmeter randomize`."""
