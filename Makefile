PYTHON ?= python3
EXTRA := $(shell $(PYTHON) -I toolkit/runtime/detect.py)
READY := .venv/.installed-$(EXTRA)
comma := ,

.PHONY: lab test lint benchmark

lab: $(READY)
	.venv/bin/python -m toolkit lab notebooks $(LAB_OPTIONS)

test: $(READY)
	.venv/bin/pytest -n auto --maxprocesses 8 --dist worksteal

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmark: $(READY)
	.venv/bin/python -m tests.benchmarks $(ONLY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable ".[dev$(if $(EXTRA),$(comma)$(EXTRA))]"
	touch $@
