"""`gapmeter datasets`."""
