# The rows with a guest kernel: what they add to the guest init, their helper, and their lab.
.PHONY: test-kvm

VM_INIT_SHARED := $(wildcard backends/filesync/*.c) base/sparse.c base/text.c
$(BUILD)/bellglass-init: $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(VM_INIT_SHARED))

UNPACK := $(call sources,backends/bootfiles)
PROGRAMS += $(BUILD)/bellglass-unpack
APART += $(UNPACK)

$(BUILD)/bellglass-unpack: $(patsubst %.c,$(BUILD)/obj/%.o,$(UNPACK)) $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LDLIBS) $(shell $(PKG_CONFIG) --libs libarchive)

test-kvm:
	$(Q)scripts/packages build test vm lab
	+$(Q)$(AGAIN) all
	$(Q)$(ISOLATED) $(PYTHON) tests/lab/run.py $(T)
