# Each target installs what it needs, the Debian packages too.
SYSTEM_PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VENV := .venv
PYTHON := $(VENV)/bin/python
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: all demo test lint format bench sweep fuzz clean
.NOTPARALLEL:

all: packages-build $(VENV)/.user
	@$(MAKE) --no-print-directory -s -f native.mk PYTHON=$(PYTHON)

demo: all
	@samples/demo

test: packages-test all $(VENV)/.developer
	pytest -n auto $(TESTS)

lint: packages-test all $(VENV)/.developer
	ruff check .
	ruff format --check .
	mypy
	clang-format --dry-run -Werror $(C_FILES)
	$(MAKE) -s -B -f native.mk WERROR=1 BUILD=build/gcc NATIVE=build/gcc
	$(MAKE) -s -B -f native.mk WERROR=1 BUILD=build/clang NATIVE=build/clang CC=clang

format: packages-test all $(VENV)/.developer
	ruff check --fix --exit-zero .
	ruff format .
	clang-format -i $(C_FILES)

bench: packages-bench all
	$(PYTHON) -m benchmarks.run $(ONLY)

sweep: packages-bench all
	$(PYTHON) -m benchmarks.sweep $(SWEEP)

fuzz: packages-test all $(VENV)/.developer
	FUZZ_SECONDS=$(or $(SECONDS),60) pytest -s --timeout=0 tests/native -k fuzz

clean:
	rm -rf $(VENV) build dist rewriter/bin *.egg-info

packages-%:
	@packaging/install-debian-packages $*

$(VENV)/.user: pyproject.toml
	$(SYSTEM_PYTHON) -m venv $(VENV)
	$(PYTHON) -m pip install -q -e .
	@touch $@

$(VENV)/.developer: pyproject.toml
	$(PYTHON) -m pip install -q -e '.[dev]'
	@touch $@
