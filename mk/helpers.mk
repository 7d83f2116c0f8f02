# Each of these folders, once it has a main.c, is a program of its own: bellglass-FOLDER. It loads
# only the libraries that it calls.

HELPERS := $(patsubst session/%/main.c,%,$(wildcard session/*/main.c))
PROGRAMS += $(addprefix $(BUILD)/bellglass-,$(HELPERS))
APART += $(HELPERS:%=session/%/main.c)

$(addprefix $(BUILD)/bellglass-,$(HELPERS)): $(BUILD)/bellglass-%: $(BUILD)/obj/session/%/main.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)
