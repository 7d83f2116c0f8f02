# make          build/bellglass, which runs from there
# make run      a real session with a scripted agent (AGENT=claude for a real one)
# make test     every test (SANITIZE=1 under ASan and UBSan, T='pytest arguments' to choose)
# make bench    speed and memory, as ratios to peers
# make lint     formatting, linters and the folder rules
#
# This file builds the program. Everything else is in mk/.

VERSION := 0.1.0
BUILD ?= $(if $(SANITIZE),build/sanitize,build)
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
HIGHLIGHT_JS ?= /usr/share/javascript/highlight.js/highlight.min.js

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SUFFIXES:
.PHONY: all clean

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-4s %s\n' $(1) $(2))
accepts = $(shell $(CC) -Werror $(1) -fsyntax-only -x c /dev/null 2>/dev/null && echo $(1))
sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))

PACKAGES := ncursesw unibilium vterm libseccomp libgit2 libsodium openssl libevent_core libevent_extra \
	libnghttp2 jansson libmnl libnftnl zlib fuse3 libmd libpsl duktape
LIB_CFLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(PACKAGES) 2>/dev/null))
LIBS := $(shell $(PKG_CONFIG) --libs $(PACKAGES) 2>/dev/null) -lhttp_parser -pthread

LANGUAGE := -std=c11 -I. -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DNCURSES_WIDECHAR=1 \
	-DBELLGLASS_VERSION='"$(VERSION)"' -DHIGHLIGHT_JS='"$(HIGHLIGHT_JS)"' $(LIB_CFLAGS)
WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wvla -Wmissing-prototypes \
	$(if $(WERROR),-Werror)
HARDENING := -fstack-protector-strong -fPIE $(call accepts,-fstack-clash-protection) \
	$(call accepts,-ftrivial-auto-var-init=zero)
FORTIFY := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3
LINKING := -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed
SANITIZERS := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The tests start thousands of processes, and each starts sooner with these.
LINKING += $(if $(SANITIZE),$(call accepts,-static-libasan -static-libubsan))
PIE := $(if $(SANITIZE),-no-pie,-pie)

COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP
CHECKS = $(if $(SANITIZE),$(SANITIZERS),$(FORTIFY))
LINK = $(CC) $(CFLAGS) $(CHECKS) $(PIE) $(LINKING) $(LDFLAGS)

# A fragment that builds a program of its own adds it to PROGRAMS and its sources to APART.
PROGRAMS := $(BUILD)/bellglass
APART := tui/main.c
ARCHIVE := $(BUILD)/obj/bellglass.a
include $(sort $(wildcard mk/*.mk))

FOLDERS := base secrets backends session keymaps tui
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(APART),$(call sources,$(FOLDERS))))

all: $(PROGRAMS) | $(BUILD)/source

# How a program that is not installed finds share/ and keymaps/.
$(BUILD)/source:
	$(Q)mkdir -p $(@D) && ln -sfnr . $@

$(BUILD)/bellglass: $(BUILD)/obj/tui/main.o $(ARCHIVE)
	$(call say,LD,$@)
	$(Q)$(LINK) -o $@ $^ $(LIBS)

$(ARCHIVE): $(OBJECTS)
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcsTP $@ $^

$(BUILD)/obj/%.o: %.c
	$(call say,CC,$<)
	$(Q)mkdir -p $(@D) && $(COMPILE) $(CHECKS) -c -o $@ $<

clean:
	rm -rf build

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
