# Needs only Python 3.11+ and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
EDITABLE := --config-settings editable_mode=strict
SOURCES := $(shell find events projections runtime -type f -not -path '*/__pycache__/*' | sort)

.PHONY: demo test lint format link

demo: .venv/base link
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -q $(ARGS)

lint: .venv/dev link
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# The three source folders install as one package, through a link to each file. So the links are
# made again whenever the list of files has changed.
link: .venv/base
	@echo $(SOURCES) | cmp -s - .venv/linked || { \
		$(BIN)/pip install -qq --no-deps --no-build-isolation -e . $(EDITABLE) && \
		echo $(SOURCES) > .venv/linked; }

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -qq --upgrade pip setuptools

.venv/base: pyproject.toml | $(BIN)/python
	@echo "Installing Dreamfold into .venv"
	$(BIN)/pip install -qq -e . $(EDITABLE)
	@touch $@

.venv/dev: .venv/base
	@echo "Installing the tools and extras that the tests use"
	$(BIN)/pip install -qq -e '.[dev]' $(EDITABLE)
	@touch $@
