# Each target installs what it needs, the Debian packages too.
SYSTEM_PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
VENV := .venv
PYTHON := $(VENV)/bin/python
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')

NATIVE_MAKE = $(MAKE) --no-print-directory -s -j$(shell nproc) -f native.mk

export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: all demo test test-soundness test-kernel lint format bench bench-kernel tightness sweep fuzz clean
.PHONY: bench-folder bench-encryption
.PHONY: bench-engines ghidra patching
.PHONY: stage deb rpm pacman test-packaging test-debian-13
.NOTPARALLEL:

all: packages-build $(VENV)/.user
	@$(NATIVE_MAKE) PYTHON=$(PYTHON)

demo: all
	@samples/demo

test: packages-test all $(VENV)/.developer ghidra build/release
	pytest -n auto $(TESTS)

# The root stays in build/, so only the first run has to install packages.
test-debian-13: packages-distributions all $(VENV)/.developer
	$(PYTHON) -m tests.system.distributions.build_root 13 demo test TESTS='$(TESTS)'

test-soundness: packages-test all $(VENV)/.developer
	SEEDS=$(or $(SEEDS),400) POLICIES="listed default" pytest -n auto tests/integration/soundness

KERNELS ?= 6.1 6.12
KERNEL_TESTS = $(or $(TESTS),$(wildcard tests/system/kernel) \
	$(patsubst %,tests/integration/rules/test_%.py,paths races callers states addresses children waiting) \
	tests/integration/rules/test_services.py::test_nginx tests/integration/protect/test_isolation.py \
	tests/integration/protect/test_with_rules.py tests/integration/checks/test_with_rules.py \
	tests/integration/epochs/test_samples.py::test_beside_path_rules)

# A guest is slow to compile Python and can't keep the result, so the host does that first.
test-kernel: packages-test all $(VENV)/.developer
	@$(PYTHON) -m compileall -q asc policygen rewriter tests/system/guest
	@pytest --back-end kernel --collect-only $(KERNEL_TESTS) >/dev/null || true
	@status=0; for kernel in $(KERNELS); do \
		echo "Linux $$kernel"; \
		$(PYTHON) -m tests.system.guest --kernel $$kernel -- \
			pytest --back-end kernel $(KERNEL_TESTS) || status=1; \
	done; exit $$status

stage: packages-packaging
	packaging/stage build/stage

deb rpm pacman: stage
	packaging/pack $@ build/stage dist

test-packaging: packages-distributions all $(VENV)/.developer deb
	pytest --timeout=1500 $(or $(TESTS),tests/system/distributions)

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

bench: packages-bench all $(VENV)/.developer
	$(PYTHON) -m benchmarks.run $(ONLY)

bench-folder: packages-bench all $(VENV)/.developer
	$(PYTHON) -m benchmarks.folder $(OPTIONS) $(FOLDER) $(ONLY)

bench-encryption: packages-bench all $(VENV)/.developer
	$(PYTHON) -m benchmarks.encryption $(OPTIONS) $(ONLY)

bench-engines: packages-bench all ghidra
	$(PYTHON) -m benchmarks.engines $(ONLY)

bench-kernel: packages-bench all
	$(PYTHON) -m benchmarks.kernel run $(KERNELS)

tightness: packages-bench all
	$(PYTHON) -m benchmarks.tightness $(ONLY)

patching: packages-bench all
	$(PYTHON) -m benchmarks.patching

sweep: packages-bench all
	$(PYTHON) -m benchmarks.sweep $(SWEEP)

fuzz: packages-test all $(VENV)/.developer
	FUZZ_SECONDS=$(or $(SECONDS),60) pytest -s --timeout=0 tests/integration/native -k fuzz

ghidra: packages-ghidra all
	@$(PYTHON) -m policygen.ghidra.maven build/ghidra

# The last release, which writes the files that tests/integration/compatibility opens.
RELEASE := 3f5c823
build/release: | $(VENV)/.user
	rm -rf $@.new && mkdir -p $@.new
	git archive $(RELEASE) | tar -x -C $@.new
	$(NATIVE_MAKE) -C $@.new PYTHON=$(CURDIR)/$(PYTHON) $(addprefix rewriter/bin/,asc-verifier \
		asc-tandem asc-scanner asc-translator runtime.bin runtime-recording.bin)
	mv $@.new $@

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
