PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Each of the two workers has one core, and takes whole files, whose tests share runs and kernels.
# The processes that tests start reuse Python's bytecode.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test quick test-external lint

demo: .venv/installed
	$(BIN)/python -m research.train +experiment=quickstart

test: .venv/installed-dev
	$(PYTEST) -m "not external"

quick: .venv/installed-dev
	$(PYTEST) -m "not slow and not external"

test-external: .venv/installed-dev
	$(PYTEST) -m external

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	@# Its own pins would bring back an old SB3 and Gymnasium, though it runs on the current ones.
	$(BIN)/pip install --quiet --no-deps godot-rl==0.8.2
	touch $@ .venv/installed
