PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint install lock

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "perfbot needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c requirements.lock -e '.[torch,dev]'
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/triton triton==3.7.1
	touch $@

demo: install
	rm -rf build/demo && mkdir -p build/demo
	$(BIN)/python demo/make_history.py build/demo
	$(BIN)/perfbot repro build/demo/issue.json --repo build/demo/history --sandbox local --html build/demo/report.html

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --output-file requirements.lock \
		pyproject.toml --extra dev --group runner-image --group builder-image

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-all: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
