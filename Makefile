PYTHON ?= python3
BIN := .venv/bin
# The release that the documented figures were measured with.
TORCH ?= torch==2.13.0

.PHONY: demo test lint pytest

demo: .venv/.core
	$(BIN)/signalry demo

test: .venv/.dev
	$(MAKE) --jobs 2 lint pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Three processes keep two cores busy while browsers wait. Their idle threads must not spin.
pytest: .venv/.dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 3 --dist worksteal

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Signalry needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@ .venv/.core
