PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: install demo test lint

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	@echo "Installing the dependencies, which takes a minute or two."
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/mpirun -n 2 $(BIN)/igl train digits --device cpu --out runs/demo-$$(date +%Y%m%d-%H%M%S)
	@echo "Put igl and mpirun on the PATH: . $(VENV)/bin/activate"
	@echo "Then see the run in a browser:  igl dashboard runs"

# By file: two Slurms at once would give their jobs the same ids, and so the same MPI resources.
# One worker more than cores, since some tests mostly wait. Without bytecode, each job would compile its imports.
test: $(VENV)/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 8 \
		--dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy igl_dist dashboard launch
