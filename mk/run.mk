# The first run. AGENT is a real agent's command line, and DIR its workspace.
.PHONY: run apparmor

DIR ?= .

run:
	$(Q)scripts/packages build demo
	+$(Q)$(AGAIN) all
	$(Q)scripts/apparmor --offer $(BUILD)/bellglass
	$(Q)$(BUILD)/bellglass $(if $(AGENT),-C '$(DIR)' -- $(AGENT),demo --row confined)

apparmor: all
	$(Q)scripts/apparmor $(BUILD)/bellglass
