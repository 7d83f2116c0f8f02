# The image unpacker: a program of its own, because libarchive is slow to load.

IMAGE_OWN := $(call sources,backends/image/unpack)

PROGRAMS += $(BUILD)/bellglass-image
APART += $(IMAGE_OWN)

$(BUILD)/bellglass-image: $(patsubst %.c,$(BUILD)/obj/%.o,$(IMAGE_OWN)) $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(shell $(PKG_CONFIG) --libs libarchive) $(LIBS)
