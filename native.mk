# The native parts that the Python package carries. setup.py and the Makefile both use this.
PYTHON ?= python3
BPF_CC ?= clang
BUILD ?= build
NATIVE ?= rewriter/bin

GENERATED := $(BUILD)/generated/asc_format.h
HEADERS := $(GENERATED) $(wildcard kernel-verifier/*.h kernel-verifier/*/*.h monitor/*.h monitor/*/*.h monitor/*/*/*.h runtime/*.h runtime/recorder/*.h)
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(if $(WERROR),-Werror)
C_COMMON := -std=gnu11 $(WARNINGS) -Ikernel-verifier -I$(BUILD)/generated

CORE_SOURCES := $(wildcard kernel-verifier/*.c)
MONITOR_SOURCES := $(wildcard monitor/*.c $(patsubst %,monitor/%/*.c,deep checks pool undo pages epochs)) \
	$(patsubst %,monitor/replay/%.c,held_signals loader machine_x86_64 outputs record tokens \
	transcript types_x86_64)
DAEMON_SOURCES := $(wildcard monitor/ascd/*.c) $(filter-out monitor/main.c,$(MONITOR_SOURCES))
TANDEM_SOURCES := $(sort $(wildcard monitor/replay/*.c monitor/tandem/*.c) \
	$(filter-out monitor/main.c,$(MONITOR_SOURCES)))
RUNTIME_SOURCES := $(wildcard runtime/*.[cS]) $(addprefix kernel-verifier/,event.c table.c text.c)
RECORDER_SOURCES := $(wildcard runtime/recorder/*.[cS]) kernel-verifier/trace.c

.PHONY: native
native: $(addprefix $(NATIVE)/,asc-verifier asc-tandem runtime.bin runtime-recording.bin \
	include/asc_trace.h)
native: $(NATIVE)/asc-simulator

# asc works without the daemon, so a host that can't build it gets the rest.
ifeq ($(shell echo | $(BPF_CC) -fsyntax-only -include bpf/libbpf.h -x c - 2>&1),)
native: $(NATIVE)/ascd
else
$(warning ascd is left out: it needs clang and libbpf-dev)
endif

ifeq ($(shell echo | $(CC) -fsyntax-only -include yara.h -x c - 2>&1),)
native: $(NATIVE)/asc-scanner
else
$(warning asc-scanner is left out: it needs libyara-dev)
endif

ifeq ($(shell echo | $(CC) -fsyntax-only -include Zydis/Zydis.h -include xxhash.h -x c - 2>&1),)
native: $(NATIVE)/asc-translator
else
$(warning asc-translator is left out: it needs libzydis-dev and libxxhash-dev)
endif

$(GENERATED): $(wildcard kernel-verifier/*.py) rewriter/format.py rewriter/events.py \
		policygen/limits.py $(addprefix policygen/x86_64/,hooks.py operations.py) \
		$(addprefix policygen/x86_64/,call_types.py type_rules.py structures.txt) \
		 $(wildcard policygen/x86_64/syscalls.*)
	PYTHONPATH=. $(PYTHON) kernel-verifier/generate.py $(@D)

C_MONITOR := $(C_COMMON) -Imonitor -O2 -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 \
	-fstack-protector-strong -fPIE -s -ffunction-sections -fdata-sections -Wl,--gc-sections

# Static, since it must start fast and work in any image or chroot.
$(NATIVE)/asc-verifier: $(MONITOR_SOURCES) $(CORE_SOURCES) $(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -static-pie -o $@ $(filter %.c,$^) -lsodium

$(NATIVE)/asc-tandem: $(TANDEM_SOURCES) $(CORE_SOURCES) $(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -static-pie -o $@ $(filter %.c,$^) -lsodium

$(NATIVE)/asc-simulator: $(wildcard monitor/model/*.c) monitor/common.c kernel-verifier/text.c \
		$(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -static-pie -o $@ $(filter %.c,$^) -lsodium

# Its hooks all have the same shape, and so leave parameters unused.
$(BUILD)/lsm.o: $(wildcard kernel-verifier/lsm/*.c) $(CORE_SOURCES) $(HEADERS) native.mk
	$(BPF_CC) $(C_COMMON) -Wno-unused -Wno-unused-parameter -Wno-missing-field-initializers \
		-target bpf -mcpu=v3 -O2 -g -ffreestanding -fno-strict-aliasing \
		-fdebug-prefix-map=$(CURDIR)=. -idirafter /usr/include/x86_64-linux-gnu \
		-c -o $@ kernel-verifier/lsm/lsm.c

$(NATIVE)/ascd: $(DAEMON_SOURCES) $(CORE_SOURCES) $(BUILD)/lsm.o $(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -pie -Wl,-z,now -DLSM_OBJECT='"$(BUILD)/lsm.o"' -o $@ $(filter %.c,$^) \
		-lbpf -lsodium

$(NATIVE)/asc-scanner: $(wildcard monitor/scanner/*.c) monitor/pool/message.c $(HEADERS) native.mk
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -pie -Wl,-z,now -o $@ $(filter %.c,$^) -lyara

# It runs inside a clone of the program, at a fixed address and without libc.
C_TRANSLATOR := $(C_COMMON) -Imonitor/translator -O2 -D_GNU_SOURCE -ffreestanding -fPIE \
	-fvisibility=hidden -fno-stack-protector -fno-asynchronous-unwind-tables \
	-fcf-protection=none -fno-strict-aliasing -U_FORTIFY_SOURCE -nostdlib
TRANSLATOR_SOURCES := $(wildcard monitor/translator/*.c monitor/translator/*/*.[cS])
# Every store calls these, with the program's vector registers in place.
STORE_SOURCES := $(addprefix monitor/translator/,secret.c clone.c)

$(BUILD)/zydis.s: monitor/translator/embed.py $(GENERATED)
	$(PYTHON) $< $(shell $(CC) -print-file-name=libZydis.so) $@

$(BUILD)/stores.o: $(STORE_SOURCES) $(HEADERS) native.mk
	$(CC) $(C_TRANSLATOR) -mgeneral-regs-only -r -o $@ $(filter %.c,$^)

$(BUILD)/translator.elf: $(filter-out $(STORE_SOURCES),$(TRANSLATOR_SOURCES)) $(BUILD)/stores.o \
		$(BUILD)/zydis.s monitor/translator/translator.ld $(HEADERS) native.mk
	$(CC) $(C_TRANSLATOR) -static -o $@ $(filter %.c %.S %.s %.o,$^) \
		-Wl,-T,monitor/translator/translator.ld,--build-id=none,--no-relax,--no-warn-rwx-segments

$(NATIVE)/asc-translator: $(BUILD)/translator.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image $< $@

# It runs before libc and thread-local storage exist, and must leave vector registers alone.
C_RUNTIME := $(C_COMMON) -O2 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector \
	-fno-jump-tables -fcf-protection=branch -mgeneral-regs-only -U_FORTIFY_SOURCE -nostdlib \
	-static -Wl,-T,runtime/runtime.ld,--build-id=none,--no-relax

$(BUILD)/runtime.elf: $(RUNTIME_SOURCES) runtime/runtime.ld $(HEADERS) native.mk
	$(CC) $(C_RUNTIME) -DRECORDS=0 -fno-asynchronous-unwind-tables -o $@ $(filter %.c %.S,$^)

# Only a program with protected variables carries the recorder, in which a signal may find it.
$(BUILD)/runtime-recording.elf: $(RUNTIME_SOURCES) $(RECORDER_SOURCES) runtime/runtime.ld \
		$(HEADERS) native.mk
	$(CC) $(C_RUNTIME) -DRECORDS=1 -fasynchronous-unwind-tables -o $@ $(filter %.c %.S,$^)

$(NATIVE)/%.bin: $(BUILD)/%.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image -j .eh_frame -j .pages $< $@

$(NATIVE)/include/asc_trace.h: runtime/include/asc_trace.h
	install -D -m 644 $< $@
