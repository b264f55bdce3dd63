# The native parts that the Python package carries. setup.py and the Makefile both use this.
PYTHON ?= python3
BPF_CC ?= clang
BUILD ?= build
NATIVE ?= rewriter/bin

GENERATED := $(BUILD)/generated/stamp
GENERATED_HEADERS := $(patsubst %,$(BUILD)/generated/asc_%.h,events format syscalls_x86_64 \
	types_x86_64)
# What the freestanding images include. Each of them is small, and is compiled in one step.
HEADERS := $(GENERATED_HEADERS) $(wildcard kernel-verifier/*.h kernel-verifier/*/*.h)
RUNTIME_HEADERS := $(HEADERS) $(wildcard runtime/*.h runtime/*/*.h)
TRANSLATOR_HEADERS := $(HEADERS) $(wildcard monitor/translator/*.h monitor/translator/*/*.h)
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(if $(WERROR),-Werror)
C_COMMON := -std=gnu11 $(WARNINGS) -Ikernel-verifier -I$(BUILD)/generated

CORE_SOURCES := $(wildcard kernel-verifier/*.c)
MONITOR_SOURCES := $(wildcard monitor/*.c $(patsubst %,monitor/%/*.c,deep checks pool undo pages epochs)) \
	$(patsubst %,monitor/replay/%.c,held_signals loader machine_x86_64 outputs record significance \
	tokens transcript types_x86_64)
DAEMON_SOURCES := $(wildcard monitor/ascd/*.c) $(filter-out monitor/main.c,$(MONITOR_SOURCES))
TANDEM_SOURCES := $(sort $(wildcard monitor/replay/*.c monitor/tandem/*.c) \
	$(filter-out monitor/main.c,$(MONITOR_SOURCES)))
SIMULATOR_SOURCES := $(wildcard monitor/model/*.c) monitor/common.c kernel-verifier/text.c
SCANNER_SOURCES := $(wildcard monitor/scanner/*.c) monitor/pool/message.c
RUNTIME_SOURCES := $(wildcard runtime/*.[cS]) $(addprefix kernel-verifier/,event.c table.c text.c)
RECORDER_SOURCES := $(wildcard runtime/recorder/*.[cS]) kernel-verifier/trace.c

# asc works without these parts, so a host that can't build one gets the rest.
OPTIONAL := ascd asc-scanner asc-translator
needs.ascd := clang and libbpf-dev
probe.ascd := $(BPF_CC) -include bpf/libbpf.h
needs.asc-scanner := libyara-dev
probe.asc-scanner := $(CC) -include yara.h
needs.asc-translator := libzydis-dev and libxxhash-dev
probe.asc-translator := $(CC) -include Zydis/Zydis.h -include xxhash.h

.PHONY: native required complete toolchain
.DELETE_ON_ERROR:

native: $(addprefix optional-,$(OPTIONAL))

required: $(addprefix $(NATIVE)/,asc-verifier asc-tandem asc-simulator runtime.bin \
	runtime-recording.bin include/asc_trace.h)

complete: required $(addprefix $(NATIVE)/,$(OPTIONAL))

toolchain:
	@echo | $(CC) -fsyntax-only -include sodium.h -x c - || { echo "asc needs a C compiler and" \
		"libsodium; on Debian, run apt-get install build-essential libsodium-dev" >&2; exit 1; }

# pip hides a successful build's output, so the reason also goes into PART.omitted. `asc doctor`
# prints it, and so does each command that needs the part.
optional-%: required
	@if ! echo | $(probe.$*) -fsyntax-only -x c - 2>/dev/null; then \
		reason="it needs $(needs.$*)"; \
	elif ! $(MAKE) --no-print-directory -f native.mk $(NATIVE)/$* 2>$(BUILD)/$*.log; then \
		reason="its build failed with: $$(grep -m 1 -i 'error\|undefined\|cannot' $(BUILD)/$*.log)"; \
	fi; \
	[ ! -f $(BUILD)/$*.log ] || { cat $(BUILD)/$*.log >&2; rm $(BUILD)/$*.log; }; \
	rm -f $(NATIVE)/$*.omitted; \
	[ -z "$$reason" ] || { rm -f $(NATIVE)/$*; printf '%s\n' "$$reason" >$(NATIVE)/$*.omitted; \
		printf 'asc: warning: %s is left out, because %s\n' $* "$$reason" >&2; }

# The generator leaves an unchanged header alone, so that nothing is compiled again.
$(GENERATED_HEADERS): $(GENERATED) ;
$(GENERATED): $(wildcard kernel-verifier/*.py) rewriter/format.py asc/store/events.py \
		policygen/limits.py $(wildcard policygen/syscalls/*.py policygen/syscalls/*/*.*) | toolchain
	PYTHONPATH=. $(PYTHON) kernel-verifier/generate.py $(@D)
	@touch $@

C_MONITOR := $(C_COMMON) -Imonitor -O2 -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 \
	-fstack-protector-strong -fPIE -ffunction-sections -fdata-sections
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$1)
link = mkdir -p $(@D) && $(CC) -s -Wl,--gc-sections -o $@ $^

$(BUILD)/objects/%.o: %.c native.mk | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(C_MONITOR) -MMD -MP -c -o $@ $<

-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d)

# Static, since it must start fast and work in any image or chroot.
$(NATIVE)/asc-verifier: $(call objects,$(MONITOR_SOURCES) $(CORE_SOURCES))
	$(link) -static-pie -lsodium

$(NATIVE)/asc-tandem: $(call objects,$(TANDEM_SOURCES) $(CORE_SOURCES))
	$(link) -static-pie -lsodium

$(NATIVE)/asc-simulator: $(call objects,$(SIMULATOR_SOURCES))
	$(link) -static-pie -lsodium

# Its hooks all have the same shape, and so leave parameters unused.
$(BUILD)/lsm.o: $(wildcard kernel-verifier/lsm/*.c) $(CORE_SOURCES) $(HEADERS) native.mk
	$(BPF_CC) $(C_COMMON) -Wno-unused -Wno-unused-parameter -Wno-missing-field-initializers \
		-target bpf -mcpu=v3 -O2 -g -ffreestanding -fno-strict-aliasing \
		-fdebug-prefix-map=$(CURDIR)=. -idirafter /usr/include/x86_64-linux-gnu \
		-c -o $@ kernel-verifier/lsm/lsm.c

$(call objects,monitor/ascd/loader.c): $(BUILD)/lsm.o
$(call objects,monitor/ascd/loader.c): C_MONITOR += -DLSM_OBJECT='"$(BUILD)/lsm.o"'

$(NATIVE)/ascd: $(call objects,$(DAEMON_SOURCES) $(CORE_SOURCES))
	$(link) -pie -Wl,-z,now -lbpf -lsodium

$(NATIVE)/asc-scanner: $(call objects,$(SCANNER_SOURCES))
	$(link) -pie -Wl,-z,now -lyara

# It runs inside a clone of the program, at a fixed address and without libc.
C_TRANSLATOR := $(C_COMMON) -Imonitor/translator -O2 -D_GNU_SOURCE -ffreestanding -fPIE \
	-fvisibility=hidden -fno-stack-protector -fno-asynchronous-unwind-tables \
	-fcf-protection=none -fno-strict-aliasing -U_FORTIFY_SOURCE -nostdlib
TRANSLATOR_SOURCES := $(wildcard monitor/translator/*.c monitor/translator/*/*.[cS])
# Every store calls these, with the program's vector registers in place.
STORE_SOURCES := $(addprefix monitor/translator/,secret.c clone.c)

$(BUILD)/zydis.s: monitor/translator/embed.py | $(GENERATED)
	$(PYTHON) $< $(shell $(CC) -print-file-name=libZydis.so) $@

$(BUILD)/stores.o: $(STORE_SOURCES) $(TRANSLATOR_HEADERS) native.mk
	$(CC) $(C_TRANSLATOR) -mgeneral-regs-only -r -o $@ $(filter %.c,$^)

$(BUILD)/translator.elf: $(filter-out $(STORE_SOURCES),$(TRANSLATOR_SOURCES)) $(BUILD)/stores.o \
		$(BUILD)/zydis.s monitor/translator/translator.ld $(TRANSLATOR_HEADERS) native.mk
	$(CC) $(C_TRANSLATOR) -static -o $@ $(filter %.c %.S %.s %.o,$^) \
		-Wl,-T,monitor/translator/translator.ld,--build-id=none,--no-relax,--no-warn-rwx-segments

$(NATIVE)/asc-translator: $(BUILD)/translator.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image $< $@

# It runs before libc and thread-local storage exist, and must leave vector registers alone.
C_RUNTIME := $(C_COMMON) -O2 -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector \
	-fno-jump-tables -fcf-protection=branch -mgeneral-regs-only -U_FORTIFY_SOURCE -nostdlib \
	-static -Wl,-T,runtime/runtime.ld,--build-id=none,--no-relax

$(BUILD)/runtime.elf: $(RUNTIME_SOURCES) runtime/runtime.ld $(RUNTIME_HEADERS) native.mk
	$(CC) $(C_RUNTIME) -DRECORDS=0 -fno-asynchronous-unwind-tables -o $@ $(filter %.c %.S,$^)

# Only a program with protected variables carries the recorder, in which a signal may find it.
$(BUILD)/runtime-recording.elf: $(RUNTIME_SOURCES) $(RECORDER_SOURCES) runtime/runtime.ld \
		$(RUNTIME_HEADERS) native.mk
	$(CC) $(C_RUNTIME) -DRECORDS=1 -fasynchronous-unwind-tables -o $@ $(filter %.c %.S,$^)

$(NATIVE)/%.bin: $(BUILD)/%.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image -j .eh_frame -j .pages $< $@

$(NATIVE)/include/asc_trace.h: runtime/include/asc_trace.h
	install -D -m 644 $< $@
