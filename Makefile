# Each target installs what it needs, the Debian packages too.
SYSTEM_PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VENV := .venv
PYTHON := $(VENV)/bin/python
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')

NATIVE_MAKE = $(MAKE) --no-print-directory -s -j$(shell nproc) -f native.mk

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: all demo lint format clean ghidra stage deb rpm pacman
.PHONY: test-unit test test-all test-debian-13 test-packaging test-kernel test-soundness fuzz
.PHONY: test-audit test-services test-vm test-upstream
.PHONY: bench bench-folder bench-encryption bench-engines bench-kernel tightness patching
.PHONY: sweep sweep-debian-13
.NOTPARALLEL:

all: packages-build $(VENV)/.user
	@$(NATIVE_MAKE) PYTHON=$(PYTHON)

demo: all
	@samples/demo

# The targets that run tests take two variables. TESTS holds pytest's arguments, such as a file or
# `-k nginx`. CASES is an expression of markers, such as `slow` or `not slow`.
SELECTED = $(if $(CASES),-m '$(CASES)')
# One worker more than there are cores fills the time that the others spend waiting. With
# worksteal, each worker gets neighbouring tests, which share their fixtures.
WORKERS ?= $(shell expr $$(nproc) + 1)
PYTEST = pytest -n $(WORKERS) --dist worksteal $(SELECTED)

test-unit: WORKERS = $(shell nproc)
test-unit: packages-unit all $(VENV)/.developer
	$(PYTEST) $(or $(TESTS),tests/unit)

# A test that TESTS names is run even if it is slow.
test: CASES ?= $(if $(TESTS),,not slow)
test: packages-test all $(VENV)/.developer
	$(PYTEST) $(TESTS)

test-all:
	$(MAKE) --keep-going test test-debian-13 test-packaging test-services test-upstream \
		test-kernel test-audit test-vm CASES=

# The root stays in build/, so only the first run has to install packages.
test-debian-13: CASES ?= $(if $(TESTS),,not slow)
test-debian-13: packages-distributions all $(VENV)/.developer
	$(PYTHON) -m tests.system.distributions.build_root 13 demo test \
		TESTS='$(TESTS)' CASES='$(CASES)' WORKERS=$(WORKERS)

test-packaging: packages-distributions all $(VENV)/.developer deb
	pytest --timeout=1500 $(SELECTED) $(or $(TESTS),tests/system/distributions)

# The container's root stays in build/ too.
test-services: packages-services all $(VENV)/.developer deb
	pytest --timeout=3600 $(SELECTED) $(or $(TESTS),tests/system/services tests/system/guides)

test-vm: packages-test packages-services all $(VENV)/.developer deb
	pytest --timeout=3600 $(SELECTED) $(or $(TESTS),tests/system/vm)

# Without SCRIPTS, this runs a slice of each suite. SCRIPTS='*' runs the whole suites.
test-upstream: WORKERS = $(shell nproc)
test-upstream: packages-upstream all $(VENV)/.developer
	$(PYTHON) -m tests.system.upstream --workers $(WORKERS) --scripts '$(SCRIPTS)' $(SUITES)

KERNELS ?= 6.1 6.12
# Besides its own tests, the kernel verifier must pass these tests of the tracer's.
KERNEL_TESTS = $(or $(TESTS),tests/system/kernel $(addprefix tests/integration/, \
	$(patsubst %,rules/test_%.py,paths races callers states addresses children waiting) \
	rules/test_services.py::test_nginx protect/test_isolation.py protect/test_with_rules.py \
	children/test_with_rules.py checks/test_with_rules.py \
	epochs/test_samples.py::test_beside_path_rules))

# A guest is slow to compile Python and can't keep the result, so the host does that first.
test-kernel: packages-test all $(VENV)/.developer build/release/rewriter/bin/ascd
	@$(PYTHON) -m compileall -q tests/support tests/system/guest
	@pytest --back-end kernel --collect-only $(KERNEL_TESTS) >/dev/null || true
	@status=0; for kernel in $(KERNELS); do \
		echo "Linux $$kernel"; \
		$(PYTHON) -m tests.system.guest --kernel $$kernel -- \
			pytest --back-end kernel $(SELECTED) $(KERNEL_TESTS) || status=1; \
	done; exit $$status

# Only a newer kernel than those has Landlock's audit records.
test-audit: packages-test all $(VENV)/.developer
	@$(PYTHON) -m compileall -q asc policygen rewriter tests/support tests/system/guest
	$(PYTHON) -m tests.system.guest --kernel backports -- pytest $(SELECTED) tests/system/audit

test-soundness: packages-test all $(VENV)/.developer
	SEEDS=$(or $(SEEDS),400) POLICIES="listed default" $(PYTEST) tests/integration/soundness

fuzz: packages-test all $(VENV)/.developer
	FUZZ_SECONDS=$(or $(SECONDS),60) pytest -s --timeout=0 tests/integration/native -k fuzz

# The tests make these three targets themselves, when they first need them.
ghidra: packages-ghidra $(VENV)/.user
	@$(PYTHON) -m policygen.ghidra.maven build/ghidra

# The last release, which writes the files that tests/integration/compatibility opens.
RELEASE := 3f5c823
build/release: | $(VENV)/.user
	rm -rf $@.new && mkdir -p $@.new
	git archive $(RELEASE) | tar -x -C $@.new
	$(NATIVE_MAKE) -C $@.new PYTHON=$(CURDIR)/$(PYTHON) $(addprefix rewriter/bin/,asc-verifier \
		asc-tandem asc-scanner asc-translator runtime.bin runtime-recording.bin)
	$(PYTHON) -m compileall -q $(addprefix $@.new/,asc policygen rewriter)
	mv $@.new $@

build/release/rewriter/bin/ascd: | build/release
	$(NATIVE_MAKE) -C build/release PYTHON=$(CURDIR)/$(PYTHON) rewriter/bin/ascd

# That release's own Debian package, from which the system tests upgrade.
build/release-package: | packages-packaging
	rm -rf $@.new && mkdir -p $@.new
	git archive $(RELEASE) | tar -x -C $@.new
	cd $@.new && packaging/stage build/stage && packaging/pack deb build/stage dist
	mv $@.new/dist $@ && rm -r $@.new

stage: packages-packaging
	packaging/stage build/stage

deb rpm pacman: stage
	packaging/pack $@ build/stage dist

lint: packages-test all $(VENV)/.developer
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-cache
	clang-format --dry-run -Werror $(C_FILES)
	$(NATIVE_MAKE) complete WERROR=1 BUILD=build/gcc NATIVE=build/gcc
	$(NATIVE_MAKE) complete WERROR=1 BUILD=build/clang NATIVE=build/clang CC=clang

format: packages-test all $(VENV)/.developer
	ruff check --fix --exit-zero .
	ruff format .
	clang-format -i $(C_FILES)

bench: packages-bench all build/release $(VENV)/.developer
	$(PYTHON) -m benchmarks.run $(ONLY)

bench-folder: packages-bench all $(VENV)/.developer
	$(PYTHON) -m benchmarks.run_suite $(OPTIONS) $(FOLDER) $(ONLY)

bench-encryption: packages-bench all $(VENV)/.developer
	$(PYTHON) -m benchmarks.encryption $(OPTIONS) $(ONLY)

bench-engines: packages-engines all ghidra
	$(PYTHON) -m benchmarks.engines $(OPTIONS) $(ONLY)

bench-kernel: packages-bench all
	$(PYTHON) -m benchmarks.kernel run $(KERNELS)

# A default policy depends on the installed plug-ins, so this runs in the services' container.
tightness: packages-services all $(VENV)/.developer
	$(PYTHON) -m tests.system.services -m benchmarks.tightness $(ONLY)

patching: packages-bench all
	$(PYTHON) -m benchmarks.patching

sweep: packages-bench all
	$(PYTHON) -m benchmarks.sweep $(SWEEP)

sweep-debian-13: packages-distributions all $(VENV)/.developer
	$(PYTHON) -m tests.system.distributions.build_root 13 sweep SWEEP='$(SWEEP)'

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
