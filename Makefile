PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test quick lint

demo: .venv/installed
	$(BIN)/python -m research.train +experiment=quickstart

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -rfE --quick tests \
		--ignore tests/training --ignore tests/sweeps --ignore tests/designing --ignore tests/test_doc_commands.py \
		--ignore tests/algorithms/test_fast_path.py --ignore tests/wrappers/test_teacher.py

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
