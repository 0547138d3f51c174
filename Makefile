PYTHON ?= python3
BIN := .venv/bin
CORE := .venv/.core
READY := .venv/.ready
NEEDS := $(BIN)/python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")'
# mypy, import-linter and editors do not follow setup.py's folder map, so they get links.
LINKS := $(addprefix gapmeter/,cli recordings simulators sysid)

.PHONY: install check demo bytecode test manual docs figures lint format

install: $(READY) $(LINKS)

$(LINKS):
	ln -s ../$(@F) $@

# The demo opens no window, so it leaves out the viewers that the package mujoco adds to
# mujoco-core. Compiling the modules that it never loads would cost time, and 150 MB.
$(CORE): pyproject.toml setup.py
	@echo "Installing gapmeter into .venv, with no extras."
	$(PYTHON) -m venv .venv
	$(NEEDS) | sed 's/^mujoco/mujoco-core/' > .venv/needs.txt
	$(BIN)/python -m pip install --no-compile --requirement .venv/needs.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable . "$$($(NEEDS) | grep ^mujoco)"
	touch $@

$(READY): pyproject.toml setup.py
	@echo "Installing gapmeter into .venv, with every extra and the tools for its tests."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	-$(BIN)/python -m compileall -qq -j 0 .venv/lib 2> /dev/null
	touch $(CORE) $@

demo: $(CORE)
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
