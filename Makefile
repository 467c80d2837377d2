PYTHON ?= python3
VENV ?= .venv
BIN := "$(VENV)/bin"
# An environment holds absolute paths, so it is installed again when its directory has moved.
STAMP := $(VENV)/installed-$(firstword $(shell pwd -P | cksum))

.PHONY: run test lint ui install

run: $(STAMP)-run  ## The whole pipeline
	@$(BIN)/python -m srcg run

test: lint  ## Every check
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist loadgroup

lint: $(STAMP)-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

ui: $(STAMP)-run  ## MLflow's UI
	@$(BIN)/python -m srcg ui

install: $(STAMP)-run  ## Only set up the environment

$(STAMP)-test: EXTRAS = [dev,dask,text]
# Compiling every installed file takes over a minute. The tests compile and keep the few that they import.
$(STAMP)-test: PIP_OPTIONS = --no-compile
$(STAMP)-%: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("srcg needs Python 3.15 or later: make PYTHON=python3.15" * (sys.version_info < (3, 15)) or 0)'
	$(BIN)/pip --version >/dev/null 2>&1 || $(PYTHON) -m venv $$(test -f "$(VENV)/pyvenv.cfg" && echo --clear) "$(VENV)"
	$(BIN)/python -m pip install $(PIP_OPTIONS) --progress-bar off --constraint constraints.txt --editable ".$(EXTRAS)" >"$(VENV)/install.log"
	@# srcg switches usage reports off for itself. This does the same for `mlflow` and `prefect` run by hand.
	@grep -q DO_NOT_TRACK $(BIN)/activate || echo 'export DO_NOT_TRACK=1 MLFLOW_MODEL_CATALOG_URI=' >>$(BIN)/activate
	@touch "$(STAMP)-run" "$@"
