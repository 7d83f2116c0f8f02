# The rows with a guest kernel: what they add to the guest init, their helper, and their lab.
.PHONY: test-kvm test-guest

VM_INIT_SHARED := $(wildcard backends/filesync/*.c) base/sparse.c base/text.c base/watches.c \
	$(addprefix base/ipc/,calls.c channel.c flow.c message.c stream.c)
$(BUILD)/bellglass-init: $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(VM_INIT_SHARED))

PROGRAMS += $(BUILD)/bellglass-disksync
APART += backends/filesync/host/main.c

$(BUILD)/bellglass-disksync: $(BUILD)/obj/backends/filesync/host/main.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

UNPACK := $(call sources,backends/bootfiles)
PROGRAMS += $(BUILD)/bellglass-unpack
APART += $(UNPACK)

$(BUILD)/bellglass-unpack: $(patsubst %.c,$(BUILD)/obj/%.o,$(UNPACK)) $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LDLIBS) $(shell $(PKG_CONFIG) --libs libarchive)

test-kvm test-guest:
	$(Q)scripts/packages build test rows vm lab
	+$(Q)$(AGAIN) all
	$(Q)$(ISOLATED) $(PYTHON) tests/lab/run.py $(@:test-%=%) $(T)
