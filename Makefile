# Each target first makes .venv and installs what it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo check test lint install

demo: install
	$(BIN)/cptree launch --dataset listops --out studies/listops

# The tests that take under a second or so each.
check: $(VENV)/dev-installed
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "not slow"

test: $(VENV)/dev-installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "cptree needs Python 3.11 or newer: name one with PYTHON=...")'
	@# A current pip resolves the dependencies much faster.
	$(PYTHON) -m venv --upgrade-deps $(VENV)
	$(BIN)/python deploy/install.py $(INSTALL_FLAGS)
	touch $@

$(VENV)/dev-installed: $(VENV)/installed requirements-dev.txt
	$(BIN)/python -m pip install -c constraints.txt -r requirements-dev.txt
	touch $@
