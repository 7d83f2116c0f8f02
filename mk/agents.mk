# make test-agents: real agents against a mock model. They are installed once, under AGENTS.
.PHONY: test-agents

AGENTS ?= /var/tmp/bellglass-agents

test-agents:
	$(Q)scripts/packages build test
	+$(Q)$(AGAIN) all
	$(Q)tests/agents/install $(AGENTS)
	$(Q)BELLGLASS_AGENTS=$(AGENTS) PYTHONPATH=tests/e2e $(PYTEST) tests/agents $(T)
