# Installing and packaging. The program finds its files relative to itself, so PREFIX may move.
.PHONY: install uninstall dist deb

PREFIX ?= /usr/local
ROOT = $(DESTDIR)$(PREFIX)
SHIPPED = $(shell find share -type f ! -path 'share/packaging/*' ! -path 'share/completions/*' \
	! -name '*.pyc')
MANUAL = README.md CHANGELOG.md $(shell find docs -type f)
# Each is a source and where it goes under share/.
PLACED = $(BUILD)/bellglass.1:man/man1/bellglass.1 \
	$(BUILD)/bellglass-config.5:man/man5/bellglass-config.5 \
	share/completions/bellglass.bash:bash-completion/completions/bellglass \
	share/completions/_bellglass:zsh/site-functions/_bellglass \
	share/completions/bellglass.fish:fish/vendor_completions.d/bellglass.fish

$(BUILD)/bellglass.1: all
	$(Q)$(BUILD)/bellglass manual >$@

$(BUILD)/bellglass-config.5: all
	$(Q)$(BUILD)/bellglass manual config >$@

install: $(BUILD)/bellglass.1 $(BUILD)/bellglass-config.5
	$(Q)install -D -t '$(ROOT)/bin' $(BUILD)/bellglass
	$(Q)install -D -t '$(ROOT)/libexec/bellglass' $(filter-out $(BUILD)/bellglass,$(PROGRAMS))
	$(Q)rm -rf '$(ROOT)/share/bellglass'
	$(Q)for file in $(SHIPPED) keymaps/*.keymap; do \
		install -D -m $$([ -x $$file ] && echo 755 || echo 644) $$file \
			'$(ROOT)/share/bellglass/'$${file#share/} || exit; done
	$(Q)for pair in $(PLACED); do install -D -m 644 $${pair%:*} '$(ROOT)/share/'$${pair#*:} || exit; done
	$(Q)rm -rf '$(ROOT)/share/doc/bellglass/docs'
	$(Q)for file in $(MANUAL); do install -D -m 644 $$file '$(ROOT)/share/doc/bellglass/'$$file || exit; done

uninstall:
	$(Q)rm -rf '$(ROOT)/bin/bellglass' '$(ROOT)/libexec/bellglass' '$(ROOT)/share/bellglass' \
		'$(ROOT)/share/doc/bellglass'
	$(Q)for pair in $(PLACED); do rm -f '$(ROOT)/share/'$${pair#*:}; done

# What is committed, as build/bellglass-VERSION.tar.gz.
dist:
	$(Q)mkdir -p build
	git archive --prefix=bellglass-$(VERSION)/ -o build/bellglass-$(VERSION).tar.gz HEAD

deb: dist
	$(Q)scripts/packages build deb
	$(Q)scripts/make-deb $(VERSION)
