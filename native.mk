# The two native parts that the Python package carries. setup.py and the Makefile both use this.
PYTHON ?= python3
BUILD ?= build
NATIVE ?= rewriter/bin

GENERATED := $(BUILD)/generated/asc_format.h
HEADERS := $(GENERATED) $(wildcard kernel-verifier/*.h monitor/*.h monitor/*/*.h runtime/*.h)
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(if $(WERROR),-Werror)
C_COMMON := -std=gnu11 $(WARNINGS) -Ikernel-verifier -I$(BUILD)/generated

CORE_SOURCES := $(wildcard kernel-verifier/*.c)
MONITOR_SOURCES := $(wildcard monitor/*.c monitor/*/*.c)
RUNTIME_SOURCES := $(wildcard runtime/*.c runtime/*.S) $(addprefix kernel-verifier/,event.c table.c text.c)

.PHONY: native
native: $(NATIVE)/asc-verifier $(NATIVE)/runtime.bin

$(GENERATED): kernel-verifier/generate.py rewriter/format.py rewriter/events.py \
		policygen/limits.py policygen/x86_64/operations.py $(wildcard policygen/x86_64/syscalls.*)
	PYTHONPATH=. $(PYTHON) kernel-verifier/generate.py $(@D)

# Static, since it must start fast and work in any image or chroot.
$(NATIVE)/asc-verifier: $(MONITOR_SOURCES) $(CORE_SOURCES) $(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_COMMON) -Imonitor -O2 -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 \
		-fstack-protector-strong -fPIE -static-pie -s -ffunction-sections -Wl,--gc-sections \
		-o $@ $(filter %.c,$^) -lsodium

# It runs before libc and thread-local storage exist, and must leave vector registers alone.
$(BUILD)/runtime.elf: $(RUNTIME_SOURCES) runtime/runtime.ld $(HEADERS) native.mk
	$(CC) $(C_COMMON) -O2 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector \
		-fno-jump-tables -fno-asynchronous-unwind-tables -fcf-protection=branch \
		-mgeneral-regs-only -U_FORTIFY_SOURCE -nostdlib -static \
		-Wl,-T,runtime/runtime.ld,--build-id=none,--no-relax -o $@ $(RUNTIME_SOURCES)

$(NATIVE)/runtime.bin: $(BUILD)/runtime.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image $< $@
