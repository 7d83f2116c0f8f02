# The guest init: static, so that it runs in any root filesystem, and so never sanitized.

GUEST_OWN := $(filter-out backends/guest/shim/%,$(call sources,backends/guest))
GUEST_SHARED := backends/linux/program.c backends/net/socket_address.c \
	$(addprefix backends/linux/,file_identity.c process_tree.c) \
	$(addprefix base/ipc/,calls.c channel.c flow.c message.c stream.c) \
	$(addprefix base/,buf.c clock.c err.c fd.c mem.c \
	reader.c strv.c)
GUEST_OBJECTS := $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(GUEST_OWN) $(GUEST_SHARED))

PROGRAMS += $(BUILD)/bellglass-init
APART += $(GUEST_OWN)

$(BUILD)/bellglass-init: $(GUEST_OBJECTS)
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) -static-pie $(LINKING) -Wl,--gc-sections -o $@ $^ \
		$(shell $(PKG_CONFIG) --static --libs libsodium zlib)

$(BUILD)/obj/guest/%.o: %.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE) $(FORTIFY) -ffunction-sections -c -o $@ $<

# It names no C library, and so works with whichever one the program has.
PROGRAMS += $(BUILD)/bellglass-statx.so
APART += backends/guest/shim/statx.c

$(BUILD)/bellglass-statx.so: backends/guest/shim/statx.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) $(CFLAGS) -fPIC -shared -nostdlib \
		$(LINKING) -o $@ $<
