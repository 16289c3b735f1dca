PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint

# The results go to a new folder each time, so that none are overwritten.
demo: $(VENV)/scene.installed
	$(BIN)/motionmodels demo --out demo/$(shell date +%Y-%m-%d-%H%M%S)

test: $(VENV)/dev.installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 $(TESTS)

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/%.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]" $(PINS)
	touch $@
