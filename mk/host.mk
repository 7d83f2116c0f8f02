# What a sandbox runs to ask for a host command. Static, like the guest init and by its rule.

HOST_SOURCES := session/inside/hostexec/main.c $(addprefix base/ipc/,calls.c channel.c flow.c message.c stream.c) \
	$(addprefix base/,buf.c clock.c err.c fd.c mem.c reader.c strv.c)

PROGRAMS += $(BUILD)/bellglass-host
APART += session/inside/hostexec/main.c

$(BUILD)/bellglass-host: $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(HOST_SOURCES))
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) -static-pie -pthread $(LINKING) -Wl,--gc-sections -o $@ $^
