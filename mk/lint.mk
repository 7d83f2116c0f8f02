# Linters. F names the C files for clang-tidy.
.PHONY: lint format tidy

EVERYTHING = $(filter-out build,$(wildcard *)) .ci
ALL_C = $(shell find $(EVERYTHING) -name '*.[ch]')
SCRIPTS = $(shell grep -rlE '^.!/bin/(ba)?sh$$' $(EVERYTHING))
F ?= $(filter %.c,$(ALL_C))

lint: all
	$(Q)clang-format --dry-run --Werror $(ALL_C)
	$(Q)scripts/check-folders $(BUILD)
	$(Q)shellcheck $(SCRIPTS)
	$(Q)ruff check --quiet . && ruff format --quiet --check .
	$(Q)mypy --strict --no-error-summary $(shell find share scripts -name '*.py') scripts/check-folders
	+$(Q)$(AGAIN) --keep-going tidy

.SECONDEXPANSION:
tidy: $$(addprefix tidy/,$$(F))

tidy/%:
	$(call say,TIDY,$*)
	$(Q)out=$$(clang-tidy --quiet $* -- $(LANGUAGE) $(WARNINGS) 2>&1) || { echo "$$out"; false; }

format:
	clang-format -i $(ALL_C)
	ruff format .
