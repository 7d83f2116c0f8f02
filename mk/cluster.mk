# A real Kubernetes cluster. test-cluster tests the row there, and cluster runs a shell beside it.
.PHONY: cluster test-cluster cluster-packages

IN_CLUSTER = BELLGLASS_TEST_DEADLINE=600 $(ISOLATED) $(PYTHON) tests/cluster/cluster.py

cluster-packages:
	$(Q)scripts/packages build test rows vm cluster
	$(Q)tests/cluster/install kubernetes-node
	+$(Q)$(AGAIN) all

cluster: cluster-packages
	$(Q)$(IN_CLUSTER) "$${SHELL:-sh}"

test-cluster: cluster-packages
	$(Q)BELLGLASS_AGENTS=$(AGENTS) PYTHONPATH=tests/agents $(IN_CLUSTER) \
		$(PYTHON) -m pytest -v --timeout 1800 tests/cluster $(T)
