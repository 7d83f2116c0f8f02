"""Starts that work, and starts that get the cluster's own reason. None leaves anything behind."""

import contextlib
import re

import pytest
from cluster import ADDRESS, wait_slowly
from control_plane import path_of
from harness import SOURCE, Session, World
from node_disk import IMAGE, SMALL_IMAGE
from rows import verdicts
from servers import Server

ROW = ("--row", "kubernetes")


@pytest.fixture
def server():
    with contextlib.closing(Server("open.test")) as made:
        yield made


def refusal(world, *options):
    done = world.sh("echo ran; touch ran", *ROW, *options, status=125)
    assert done.stdout == "" and not (world.workspace / "ran").exists()
    return done.stderr


def test_a_full_quota(world, cluster, namespace):
    cluster.create("ResourceQuota", "none-left", namespace, spec={"hard": {"pods": "0"}})
    assert "exceeded quota: none-left" in refusal(world)


def test_no_node_has_room(world):
    assert "Insufficient memory" in refusal(world, "--memory", "64G")


def test_an_image_that_cannot_be_pulled(world):
    said = refusal(world, "--image", f"{ADDRESS}:5000/absent:1")
    assert "absent:1" in said and "connection refused" in said


def test_an_unknown_runtime_class(world):
    assert 'RuntimeClass "absent" not found' in refusal(world, "--runtime-class", "absent")


@pytest.mark.parametrize("mode, reached", [("ignored", "the pod reaches"), ("node-open", ":10250")])
def test_a_cluster_that_lets_the_pod_out_is_refused(world, cluster, mode, reached):
    cluster.set_policies(mode)
    try:
        said = refusal(world)
    finally:
        cluster.set_policies("enforced")
    assert "does not enforce its NetworkPolicy" in said and reached in said


def test_a_policy_that_lets_the_pod_out_is_refused(world, cluster, namespace):
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{}]}
    cluster.create("NetworkPolicy", "open-door", namespace, spec=spec)
    said = refusal(world)
    cluster.delete("NetworkPolicy", "open-door", namespace)
    assert "NetworkPolicy open-door" in said


def test_root_runs_busybox_in_a_closed_namespace_under_a_class_that_is_only_a_name(
    program, cluster, namespace
):
    spec = {"podSelector": {}, "policyTypes": ["Egress", "Ingress"]}
    cluster.create("NetworkPolicy", "closed", namespace, spec=spec)
    name = f"kata-{namespace}"
    cluster.create("RuntimeClass", name, handler="runc")
    with contextlib.closing(World(program)) as world:
        cluster.settle_in(world)
        options = ["--image", SMALL_IMAGE, "--namespace", namespace, "--runtime-class", name]
        session = world.start(*ROW, *options, command=["sleep", "9999"])
        assert verdicts(session.connect().get("isolation"))["kernel"] == "shared"
        session.sh("echo last > words")
        session.run("stop")
        assert world.read("words") == "last\n"
    cluster.delete("NetworkPolicy", "closed", namespace)


def test_gvisor_is_measured_as_isolated(world, cluster, server):
    node = cluster.call("GET", path_of("Node", name=cluster.nodes()[-1].name))
    if not node["status"]["nodeInfo"]["kernelVersion"].startswith("6.1."):
        pytest.skip("Debian's runsc takes a newer kernel's pod network for the node's own")
    session = world.start(
        *ROW, "--runtime-class", "gvisor", "--allow", "open.test", *server.options
    )
    assert verdicts(session.connect().get("isolation"))["kernel"] == "isolated"
    session.sh(f"curl -sS {server.url} > fetched")
    session.run("stop")
    assert world.read("fetched") == "hello from open.test\n"


def test_every_command_of_the_guide_works(world):
    page = (SOURCE / "docs/guide/kubernetes.md").read_text()
    env = {"IMAGE": IMAGE, "PATH": f"{world.program.parent}:{world.env['PATH']}"}
    shown = world.host("".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)), env=env)
    assert "uid=1000" in shown and re.search(r"bellglass-fix-\S+ +1/1 +Running", shown)


def test_ten_pods_at_once(world, cluster, namespace, server):
    world.write("seed", "grown by ")
    world.git_init()
    script = (
        f'echo "$(cat seed)$BELLGLASS_SESSION, $(curl -sS {server.url})" > out; exec sleep 9999'
    )
    options = [*ROW, "--allow", "open.test", *server.options]
    names = world.run("run", "-n", 10, *options, "--", "sh", "-c", script, timeout=1500).stdout
    sessions = [Session(world, name) for name in names.split()]
    assert [pod["status"]["phase"] for pod in cluster.list("Pod", namespace)] == ["Running"] * 10
    for session in sessions:
        line = f"+grown by {session.name}, hello from open.test"
        wait_slowly(lambda s=session, line=line: line in s.run("diff").stdout, line)
    assert len(sessions) == len(server.requests) == 10
    assert not (world.workspace / "out").exists()
