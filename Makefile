# Which Python a command is, or nothing if it is missing or too old for the toolkit.
IDENTIFY := 'import sys; sys.version_info < (3, 11) or print(sys.base_prefix, sys.version_info[:2])'
identity = $(shell $(1) -I -c $(IDENTIFY) 2>/dev/null)

ifndef PYTHON
CANDIDATES := .venv/bin/python python3 python3.13 python3.12 python3.11
PYTHON := $(firstword $(foreach name,$(CANDIDATES),$(if $(call identity,$(name)),$(name))) python3)
endif
ifeq ($(call identity,$(PYTHON)),)
$(error The toolkit needs Python 3.11 or later, and $(PYTHON) is $(or $(shell $(PYTHON) -V 2>/dev/null),missing). \
  Install one, and name it as in: make PYTHON=python3.11)
endif

EXTRA := $(shell $(PYTHON) -I toolkit/runtime/detect.py)
READY := .venv/.installed-$(EXTRA)
comma := ,

.PHONY: lab test test-rocm lint benchmark new-venv

lab: $(READY)
	.venv/bin/python -m toolkit lab notebooks $(LAB_OPTIONS)

test: $(READY)
	.venv/bin/pytest -n auto --maxprocesses 8 --dist worksteal

test-rocm: $(READY)
	.venv/bin/python -m tests.rocm $(ONLY)

lint: $(READY)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

benchmark: $(READY)
	.venv/bin/python -m tests.benchmarks $(ONLY)

$(READY): pyproject.toml
	.venv/bin/python -m pip install --quiet --editable ".[dev$(if $(EXTRA),$(comma)$(EXTRA))]"
	touch $@

# venv would leave another Python's interpreter and packages in place.
ifneq ($(call identity,$(PYTHON)),$(call identity,.venv/bin/python))
$(READY): new-venv
endif

new-venv:
	$(PYTHON) -m venv --clear .venv
