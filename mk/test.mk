# Tests. U names unit tests, and T holds arguments for pytest.
.PHONY: coverage soak test test-unit test-e2e test-slow bench fuzz

PYTHON ?= /usr/bin/python3
U ?= $(basename $(notdir $(wildcard tests/unit/*.c)))
UNITS = $(addprefix $(BUILD)/unit/,$(U))
WORKERS ?= $(shell echo $$(($$(nproc) * 2)))
ISOLATED = BELLGLASS_BUILD=$(abspath $(BUILD)) PYTHONDONTWRITEBYTECODE=1 tests/isolate
PYTEST = $(ISOLATED) $(PYTHON) -m pytest
# After installing packages, work goes on in a new make: this one has asked pkg-config already.
AGAIN = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

test:
	$(Q)scripts/packages build test
	+$(Q)$(AGAIN) test-unit
	+$(Q)$(AGAIN) test-e2e T='-n $(WORKERS) --dist loadgroup $(T)'

test-unit: $(UNITS)
	$(Q)$(ISOLATED) tests/run-units $(UNITS)

test-unit test-e2e: all

test-e2e:
	$(Q)$(PYTEST) -m 'not slow' $(T)

test-slow:
	$(Q)scripts/packages build test rows sshd slow deb
	+$(Q)$(AGAIN) all
	$(Q)$(PYTEST) -m slow --timeout 3600 $(T)

$(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)mkdir -p $(@D) && $(LINK) -o $@ $^ $(LIBS) -lcmocka

# B names benchmarks. Only `task` needs the agents, so the others run even if they cannot be had.
bench:
	$(Q)scripts/packages build test rows vm sshd bench
	+$(Q)$(AGAIN) all
	$(Q)tests/bench/install-peers
	+$(Q)$(if $(filter kubernetes,$(B)),$(AGAIN) cluster-packages)
	-$(Q)$(if $(filter task,$(or $(B),task)),tests/agents/install $(AGENTS))
	$(Q)BELLGLASS_AGENTS=$(AGENTS) $(ISOLATED) $(PYTHON) tests/bench/run.py $(B)

# Z names fuzz targets, which start from tests/fuzz/seeds/NAME if there. Unless FUZZ_SECONDS is set,
# each tries a fixed number of inputs, so that the result does not depend on the machine's speed.
Z ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_CC ?= clang
FUZZ_BUILD = build/fuzz$(if $(FUZZ_SECONDS),,-short)
FUZZ_TARGETS = $(addprefix $(FUZZ_BUILD)/target/,$(Z))

# The targets use a third of the code. The linker says which, so that the rest is not built again.
# It is asked about each alone, since one may stand in for a function that another needs.
FUZZED = $(sort $(shell for each in $(filter %.o,$(1)); do \
	$(LD) -r -S -t -t -o $(BUILD)/obj/fuzzed.o $$each $(ARCHIVE); done | \
	sed -n '\|/tests/|d; s|.*$(BUILD)/obj/\(.*\.o\)$$|$(FUZZ_BUILD)/obj/\1|p'))

fuzz: $(Z:%=$(BUILD)/obj/tests/fuzz/%.o) $(ARCHIVE)
	$(Q)rm -f $(FUZZ_BUILD)/obj/bellglass.a # It may have been made for other targets.
	+$(Q)$(AGAIN) BUILD=$(FUZZ_BUILD) SANITIZE=1 CC='$(FUZZ_CC)' OBJECTS='$(call FUZZED,$^)' \
		CFLAGS=-fsanitize=fuzzer-no-link $(FUZZ_TARGETS)
	$(Q)$(ISOLATED) tests/run-fuzzers $(or $(FUZZ_SECONDS),short) $(FUZZ_TARGETS)

# In so short a run, optimizing takes longer than it saves, but for code that loops over each byte.
FUZZ_HOT := base/buf base/text base/reader base/mem base/strv base/dict session/cells/% \
	session/screen/% session/policy/mask% session/worker/review/% tui/% backends/tunnel/% \
	tests/fuzz/cell_handover tests/fuzz/mask tests/fuzz/output_filter
build/fuzz-short/obj/%.o: SANITIZERS += $(if $(filter $(FUZZ_HOT),$*),,-O0)

$(BUILD)/target/%: $(BUILD)/obj/tests/fuzz/%.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)mkdir -p $(@D) && $(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)

# SOAK is SESSIONS MINUTES STARTS.
soak: all
	$(Q)$(ISOLATED) $(PYTHON) tests/soak/soak.py $(SOAK)

coverage:
	$(Q)scripts/packages build test lint coverage
	$(Q)scripts/coverage
