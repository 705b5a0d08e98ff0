PYTHON ?= python3
NEWEST_PYTHON ?= 3.14
BIN := .venv/bin
# The public files that docs/performance.md lists. Tests that need them skip without.
DATA ?= $(NMFIMG_TEST_DATA)

.PHONY: demo test test-lowest test-newest lint bench docs clean

demo: .venv/.runs
	$(BIN)/nmfimg factor sample_images/coffee.png --rank 64 --color --plot --out-dir out

test: .venv/.tests
	NMFIMG_TEST_DATA="$(DATA)" $(BIN)/pytest -q --numprocesses auto --maxprocesses 4

# The same tests with every dependency at its declared minimum, or on the newest Python and libraries.
# uv finds that Python on this machine or downloads it; NEWEST_PYTHON may also be a path.
test-lowest: INTERPRETER = $(PYTHON)
test-lowest: RESOLUTION = lowest-direct
test-newest: INTERPRETER = $(NEWEST_PYTHON)
test-newest: RESOLUTION = highest
test-lowest test-newest: .venv/.runs
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(INTERPRETER) .venv/$@
	$(BIN)/uv pip install --quiet --python .venv/$@ --resolution $(RESOLUTION) --editable ".[test]"
	NMFIMG_TEST_DATA="$(DATA)" .venv/$@/bin/pytest -q --numprocesses auto --maxprocesses 4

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
