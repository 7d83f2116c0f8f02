# The row `kubernetes`: what it adds to the guest init, and its two programs on the host.

POD_INIT_SHARED := backends/tunnel/cipher.c $(wildcard base/ipc/link*.c)
$(BUILD)/bellglass-init: $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(POD_INIT_SHARED))

POD_DRIVER := $(call sources,backends/rows/pod/driver)
PROGRAMS += $(BUILD)/bellglass-pod $(BUILD)/bellglass-tunnel
APART += $(POD_DRIVER) backends/tunnel/host/main.c

$(BUILD)/bellglass-pod: $(patsubst %.c,$(BUILD)/obj/%.o,$(POD_DRIVER)) $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/bellglass-tunnel: $(BUILD)/obj/backends/tunnel/host/main.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
