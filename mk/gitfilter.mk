# The filter that git runs inside. Static, like the guest init and by its rule. It is linked with
# the rules that tell a secret file, and the linker drops the parts of them that need a library.
# Every guest with a disk is sent a copy at its start, so it is kept small.

FILTER_OWN := $(call sources,session/inside/gitfilter)
FILTER_SOURCES := $(FILTER_OWN) $(addprefix base/,buf.c clock.c err.c fd.c mem.c percent.c reader.c strv.c text.c) \
	$(addprefix base/ipc/,calls.c channel.c flow.c message.c stream.c) \
	$(addprefix secrets/,dotenv.c dotenv_looks.c placeholder.c) \
	$(addprefix session/policy/,mask.c mask_keys.c mask_names.c mask_settings.c mask_shape.c \
		mask_scan.c)

PROGRAMS += $(BUILD)/bellglass-git-filter
APART += $(FILTER_OWN)

$(BUILD)/bellglass-git-filter: $(patsubst %.c,$(BUILD)/obj/guest/%.o,$(FILTER_SOURCES))
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) -static-pie $(LINKING) -Wl,--gc-sections,--strip-debug -o $@ $^
