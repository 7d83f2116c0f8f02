# Abuse. SEED makes the same choices again, ROUNDS sets the length of each test, and TIMES says how
# often the suite runs under load. T holds arguments for pytest.
.PHONY: stress stress-short stress-faults stress-suite

ifndef SEED
SEED := $(shell date +%s)
stress-short: SEED := 1
endif
TIMES ?= 20
STRESS = BELLGLASS_STRESS_SEED=$(SEED) BELLGLASS_STRESS_ROUNDS=$(ROUNDS) $(PYTEST) tests/stress

stress:
	$(Q)scripts/packages build test rows vm lint stress
	+$(Q)$(AGAIN) SEED=$(SEED) stress-faults
	+$(Q)$(AGAIN) FUZZ_SECONDS=$(or $(FUZZ_SECONDS),60) fuzz
	+$(Q)$(AGAIN) stress-suite

stress-short: all
	$(Q)BELLGLASS_STRESS_SHORT=1 $(STRESS) $(T)

stress-faults: all
	$(Q)$(STRESS) $(T)

stress-suite: all
	$(Q)$(ISOLATED) $(PYTHON) tests/stress/flaky.py $(TIMES) -m 'not slow' -n $(WORKERS) \
		--dist loadgroup $(T)
