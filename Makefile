PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# mypy, import-linter and editors do not follow setup.py's folder map, so they get links.
LINKS := $(addprefix gapmeter/,cli recordings simulators sysid)

.PHONY: install check demo bytecode test manual docs figures lint format

install: $(READY) $(LINKS)

$(LINKS):
	ln -s ../$(@F) $@

$(READY): pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/gapmeter demo

# The tests start hundreds of processes. Where PYTHONDONTWRITEBYTECODE is set, as in many CI
# images, each would compile the package anew.
bytecode: $(READY)
	$(BIN)/python -m compileall -q gapmeter cli recordings simulators sysid tests

check: lint bytecode
	$(BIN)/pytest --quiet --numprocesses 2 -m "not (slow or manual)"

test: bytecode
	$(BIN)/pytest --numprocesses 2 -m "not manual"

manual: bytecode
	$(BIN)/pytest --numprocesses 2 -m manual

docs: install
	$(BIN)/mkdocs build --strict

figures: bytecode
	$(BIN)/python benchmarks/figures.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
