"""`python -m gapmeter`."""

from gapmeter.cli.main import main

main()
