# The native parts that the Python package carries. setup.py and the Makefile both use this.
#
# Each directory with a DEPS file is a static library of the sources in it. DEPS lists the
# directories that the library uses. A source may include only from those, and from what they use
# in turn. So neither a new source nor a new library needs an edit here.
PYTHON ?= python3
BPF_CC ?= clang
BUILD ?= build
NATIVE ?= rewriter/bin

MAKEFLAGS += --no-builtin-rules
.SECONDEXPANSION:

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

required: $(addprefix $(NATIVE)/,asc-verifier asc-tracer asc-tandem asc-simulator \
	runtime.bin runtime-recording.bin include/asc_trace.h) $(BUILD)/admission.o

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

# ---- Headers that Python defines

GENERATED := $(BUILD)/generated/stamp
GENERATED_HEADERS := $(patsubst %,$(BUILD)/generated/asc_%.h,events format syscalls_x86_64 \
	types_x86_64)

# The generator leaves an unchanged header alone, so that nothing is compiled again.
$(GENERATED_HEADERS): $(GENERATED) ;
$(GENERATED): $(wildcard kernel-verifier/*.py rewriter/format/*.py) asc/store/events.py \
		policygen/limits.py policygen/landlock_abi.py \
		$(wildcard policygen/syscalls/*.py policygen/syscalls/*/*.*) | toolchain
	PYTHONPATH=. $(PYTHON) kernel-verifier/generate.py $(@D)
	@touch $@

# ---- Libraries

LIBRARIES := $(patsubst %/DEPS,%,$(shell find monitor runtime kernel-verifier -name DEPS))

# $(call reach,LIBRARY) is that library and all that it uses. $2 is the path that has led to it.
reach = $(if $(filter $1,$2),$(error The DEPS files form a cycle: $2 $1)) \
	$1 $(foreach used,$(wildcard $(strip $(file <$1/DEPS))),$(call reach,$(used),$2 $1))
$(foreach library,$(LIBRARIES),$(eval reach.$(library) := $(sort $(call reach,$(library)))))

# A flavour is one way to compile. Its objects and libraries go to $(BUILD)/FLAVOUR.
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes $(if $(WERROR),-Werror)
COMMON := -std=gnu11 -O2 $(WARNINGS) -Imonitor -Iruntime -Ikernel-verifier -I$(BUILD)/generated
FREESTANDING := -ffreestanding -fPIE -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE
# The runtime runs before libc and thread-local storage exist, and must leave vector registers alone.
IN_PROGRAM := $(FREESTANDING) -fno-jump-tables -fcf-protection=branch -mgeneral-regs-only

FLAVOURS := hosted runtime runtime-recording translator
flags.hosted := -D_GNU_SOURCE -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fPIE \
	-ffunction-sections -fdata-sections $(SANITIZE)
flags.runtime := $(IN_PROGRAM) -DRECORDS=0 -fno-asynchronous-unwind-tables
# Only a program with protected variables carries the recorder, in which a signal may find it.
flags.runtime-recording := $(IN_PROGRAM) -DRECORDS=1 -fasynchronous-unwind-tables
# The translator runs inside a clone of the program, at a fixed address.
flags.translator := $(FREESTANDING) -D_GNU_SOURCE -fno-asynchronous-unwind-tables \
	-fcf-protection=none -fno-strict-aliasing

# $(call archives,FLAVOUR,LIBRARIES) and $(call objects,FLAVOUR,LIBRARY) name what is built.
archives = $(patsubst %,$(BUILD)/$1/%.a,$2)
objects = $(patsubst %,$(BUILD)/$1/%.o,$(wildcard $2/*.c $2/*.S))

define compile
@mkdir -p $(@D)
$1 $(COMMON) $2 $(OWN_FLAGS) -MD -MP -c -o $@ $<
@sh kernel-verifier/check-includes $< $(@:.o=.d) $(<D) $(reach.$(<D))
endef

# An archive also depends on its directory, whose time changes when a source is removed.
define flavour
$(BUILD)/$1/%.o: % native.mk $$$$(addsuffix /DEPS,$$$$(reach.$$$$(*D))) | $(GENERATED_HEADERS)
	$$(call compile,$$(CC),$$(flags.$1))
$(call archives,$1,$(LIBRARIES)): $(BUILD)/$1/%.a: $$$$(call objects,$1,$$$$*) %/.
	@mkdir -p $$(@D) && rm -f $$@
	$$(AR) rcs $$@ $$(filter %.o,$$^)
endef
$(foreach each,$(FLAVOURS),$(eval $(call flavour,$(each))))

-include $(shell find $(addprefix $(BUILD)/,$(FLAVOURS) bpf) -name '*.d' 2>/dev/null)

# ---- Executables

# Most are static, since they must start fast and work in any image or chroot. The link map says
# which objects an executable holds.
STATIC := -static-pie
DYNAMIC := -pie -Wl,-z,now
program = $(call archives,hosted,$(filter-out kernel-verifier/lsm,$(reach.monitor/programs/$1)))
link = mkdir -p $(@D) && $(CC) $(SANITIZE) -s -Wl,--gc-sections,-Map=$(BUILD)/$(@F).map -o $@ \
	-Wl,--start-group $^ -Wl,--end-group

$(patsubst %,$(NATIVE)/asc-%,verifier tracer tandem simulator): $(NATIVE)/asc-%: $$(call program,$$*)
	$(link) $(STATIC) -lsodium

$(NATIVE)/asc-scanner: $(call program,scanner)
	$(link) $(DYNAMIC) -lyara

$(NATIVE)/ascd: $(call program,ascd)
	$(link) $(DYNAMIC) -lbpf -lsodium

# The LSM is one unit, which ascd embeds. Its hooks all have one shape, so parameters go unused.
LSM := $(BUILD)/bpf/lsm.o
flags.bpf := -Wno-unused -Wno-unused-parameter -Wno-missing-field-initializers -target bpf \
	-mcpu=v3 -g -ffreestanding -fno-strict-aliasing -fdebug-prefix-map=$(CURDIR)=. \
	-idirafter /usr/include/x86_64-linux-gnu
$(LSM): kernel-verifier/lsm/lsm.c native.mk | $(GENERATED_HEADERS)
	$(call compile,$(BPF_CC),$(flags.bpf))

$(BUILD)/hosted/monitor/programs/ascd/loader.c.o: $(LSM)
$(BUILD)/hosted/monitor/programs/ascd/loader.c.o: private OWN_FLAGS := -DLSM_OBJECT='"$(LSM)"'
$(BUILD)/hosted/kernel-verifier/%.o: OWN_FLAGS := -ffreestanding

# ---- Images without libc

# An image takes all of its own libraries, and only what it needs of the kernel-verifier's.
CORE := $(foreach library,admission core crypto seal,%/kernel-verifier/$(library).a)
link_image = $(CC) -nostdlib -static -Wl,--build-id=none,--no-relax -o $@ $(addprefix -T,$(filter \
	%.ld,$^)) -Wl,--whole-archive $(filter-out $(CORE) %.ld,$^) -Wl,--no-whole-archive \
	-Wl,--start-group $(filter $(CORE),$^) -Wl,--end-group

$(BUILD)/runtime-recording.elf: $(call archives,runtime-recording,runtime/recorder)
$(BUILD)/runtime.elf $(BUILD)/runtime-recording.elf: $(BUILD)/%.elf: runtime/runtime.ld \
		$$(call archives,$$*,$(filter-out runtime/recorder,$(reach.runtime)))
	$(link_image)

$(NATIVE)/%.bin: $(BUILD)/%.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image -j .eh_frame -j .pages $< $@

# Admission must be able to run inside a program, so it may need no symbol from outside the core.
# Even in freestanding code a compiler may call memcpy and memset, and the runtime has its own.
$(BUILD)/admission.o: $(call archives,runtime,$(addprefix kernel-verifier/,admission core crypto seal))
	$(CC) -nostdlib -r -o $@ -Wl,--whole-archive $^
	@! nm -u $@ | grep -vwE 'memcpy|memset|_GLOBAL_OFFSET_TABLE_' | \
		sed 's/.* /error: admission needs /' | grep . >&2

TRANSLATOR := monitor/programs/translator
# Every store calls these two files, with the program's vector registers in place.
$(patsubst %,$(BUILD)/translator/$(TRANSLATOR)/clone/%.c.o,secret clone): \
	OWN_FLAGS := -mgeneral-regs-only

$(BUILD)/zydis.s: $(TRANSLATOR)/embed.py | $(GENERATED)
	$(PYTHON) $< $(shell $(CC) -print-file-name=libZydis.so) $@

$(BUILD)/translator.elf: $(TRANSLATOR)/translator.ld $(BUILD)/zydis.s \
		$(call archives,translator,$(filter $(TRANSLATOR)%,$(reach.$(TRANSLATOR))))
	$(link_image) -Wl,--no-warn-rwx-segments

$(NATIVE)/asc-translator: $(BUILD)/translator.elf
	@mkdir -p $(@D)
	objcopy -O binary -j .image $< $@

$(NATIVE)/include/asc_trace.h: runtime/include/asc_trace.h
	install -D -m 644 $< $@
