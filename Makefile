PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
TESTS ?= -m "not download"

.PHONY: run test check benchmarks pins

run: .venv/installed
	@exec $(BIN)/newsjury serve --demo $(ARGS)

test: .venv/tools
	$(BIN)/pytest -n 2 $(TESTS)

check: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	NEWSJURY_HOME=.venv/check $(BIN)/mypy
	$(BIN)/lint-imports

# Takes about two hours. DATA is the directory of real data sets, and ARGS="--only labelling" runs a part.
benchmarks: .venv/peers .venv/label-studio/installed
	$(BIN)/python benchmarks/everything.py .venv/benchmarks --label-studio .venv/label-studio $(DATA:%=--data %) $(ARGS)

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) start.py --install-only

.venv/tools: .venv/installed tests/requirements.txt
	@$(PIP) install -r tests/requirements.txt
	@touch $@

.venv/peers: .venv/tools benchmarks/requirements.txt
	@$(PIP) install -r benchmarks/requirements.txt -c tests/requirements.txt
	@touch $@

# It needs other versions of Django and pandas.
.venv/label-studio/installed:
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/python -m pip --disable-pip-version-check --quiet install label-studio==1.23.2
	@touch $@

# Keeps the versions that are pinned, unless ARGS=--upgrade.
UV ?= $(BIN)/uv
PIN := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(ARGS)
pins:
	$(PIN) pyproject.toml --extra llm -o requirements.txt
	$(PIN) pyproject.toml --extra llm --extra server --group dev -c requirements.txt -o tests/requirements.txt
