PYTHON ?= python3
BIN := .venv/bin
# The public files that docs/performance.md lists. Tests that need them skip without.
DATA ?= $(NMFIMG_TEST_DATA)

.PHONY: demo test lint bench docs clean

demo: .venv/.runs
	$(BIN)/nmfimg factor sample_images/coffee.png --rank 64 --color --plot --out-dir out

test: .venv/.tests
	NMFIMG_TEST_DATA="$(DATA)" $(BIN)/pytest -q

lint: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.tests
	$(if $(DATA),,$(error Give the data folder: make bench DATA=folder))
	$(BIN)/python -m compileall -q nmfimg
	$(BIN)/python -m benchmarks "$(DATA)" $(ONLY)

docs: .venv/.runs
	$(BIN)/python tests/cli_reference.py > docs/cli.md

clean:
	rm -rf .venv out build dist .mypy_cache .pytest_cache .ruff_cache

.venv/.runs: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.tests: .venv/.runs
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
