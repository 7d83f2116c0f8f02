"""The suite that every row passes, and what only a real pod can show of the same session."""

import pytest
from control_plane import NAMESPACE
from pods import POD
from rows import world_of
from test_conformance import *  # noqa: F403
from test_conformance import open_box


@pytest.fixture(scope="module")
def box(program, ca, cluster):
    with world_of(program, "user") as world:
        cluster.settle_in(world)
        yield from open_box(world, POD, ca)
    cluster.wait_empty(NAMESPACE)


def test_the_pod_has_a_user_namespace_where_the_node_can_give_one(box, cluster):
    whole_range = box.session.sh("cat /proc/self/uid_map").stdout.split()[2] == str(2**32 - 1)
    assert whole_range != cluster.has_user_namespaces()


def test_the_pod_has_no_token_and_the_cluster_no_secret(box, cluster):
    box.session.sh("test ! -e /var/run/secrets && test ! -e /run/secrets")
    stored = str([cluster.list(kind) for kind in ("Job", "Pod", "Secret", "ConfigMap", "Event")])
    assert "bellglass" in stored and TOKEN not in stored and CANARY not in stored  # noqa: F405


def test_the_cluster_is_out_of_the_agents_reach(box, cluster):
    knock = "bash -c ': >/dev/tcp/{}/{}' && echo reached"
    knocks = [knock.format("10.96.0.1", 443), knock.format(cluster.nodes()[-1].address, 10250)]
    script = "; ".join(f"timeout 5 {each}" for each in knocks)
    assert box.session.sh(f"{script}; echo tried").stdout == "tried\n"
