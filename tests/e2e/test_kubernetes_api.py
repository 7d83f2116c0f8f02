"""The row `kubernetes` against a real API server. It has no controller, so the tests play one."""

import copy
import json
import os
import re

import control_plane
import pytest
from control_plane import NAMESPACE, path_of
from harness import DEADLINE, SOURCE, wait_until
from pods import StandIn

pytestmark = pytest.mark.xdist_group("api-server")
ROW = ("--row", "kubernetes", "--image", "images.test/tools:1")


@pytest.fixture(scope="module")
def api(public):
    if absent := control_plane.missing():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs {absent}, which tests/cluster/install gets")
    with control_plane.api_server(public / "api") as server:
        yield server


def pod_of(job):
    pod = copy.deepcopy(job["spec"]["template"]) | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["name"] = job["metadata"]["name"] + "-pod"
    return pod


def test_the_manifests_of_a_whole_session_are_valid_and_restricted(world, api):
    stand_in = StandIn(world)
    world.sh("true", *ROW, "--memory", "1G", "--cpus", "1.5")
    (job,), (policy,) = stand_in.made("job"), stand_in.made("policy")
    for made in (job, policy):
        made["metadata"] |= {"namespace": NAMESPACE, "uid": None}
    del world.env["KUBECONFIG"]
    api.admit(world)

    def create(*items, status=0):
        argv = "kubectl create --filename=- --validate=strict --warnings-as-errors".split()
        return world.call(argv, input="\n".join(map(json.dumps, items)), status=status).stderr

    create(job, policy, pod_of(job))
    (stored,) = api.list("Pod")
    assert stored["spec"]["hostUsers"] is False
    assert "serviceAccountToken" not in json.dumps(stored["spec"]["volumes"])

    loose, misspelt = pod_of(job), pod_of(job)
    loose["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    misspelt["spec"]["hostUser"] = False
    said = create(loose, misspelt, status=1)
    assert 'violates PodSecurity "restricted' in said and 'unknown field "spec.hostUser"' in said


def test_the_guides_role_is_enough_and_the_servers_reasons_are_shown(world, api):
    (role,) = re.findall(
        r"```yaml\n(.*?)```", (SOURCE / "docs/guide/kubernetes.md").read_text(), re.S
    )
    api.add_namespace("least", roles=())
    api.admit(world, namespace="least")
    assert 'User "dev" cannot create resource "jobs"' in world.sh("true", *ROW, status=125).stderr

    admin = world.write(world.root / "admin", api.kubeconfig("admin", "least"))
    world.call(["kubectl", "create", "--filename=-"], input=role, env={"KUBECONFIG": admin})
    api.bind("least", "Role", "bellglass")

    def start_until(status):
        """What the row says once its pod has that status."""
        start = world.spawn([world.program, "--headless", *ROW, "--", "true"])
        (job,) = wait_until(lambda: api.list("Job", "least"), "the Job")
        name = api.call("POST", path_of("Pod", "least"), pod_of(job))["metadata"]["name"]
        api.call("PATCH", path_of("Pod", "least", name) + "/status", {"status": status})
        said = start.communicate(timeout=2 * DEADLINE)[1]
        assert start.returncode == 125, said
        wait_until(lambda: not api.list("Job", "least"), "the Job's deletion")
        return said

    def container(**state):
        return [{"name": "agent", "state": state}]

    waiting = container(waiting={"reason": "ErrImagePull", "message": "no such image"})
    assert "ErrImagePull: no such image" in start_until({"containerStatuses": waiting})
    # Every call up to the stream is allowed. That one fails only because there is no node.
    running = {"phase": "Running", "containerStatuses": container(running={})}
    assert "does not have a host assigned" in start_until(running)

    api.admit(world, namespace="least", token=api.token_until(0))
    assert "logged in" in world.sh("true", *ROW, status=125).stderr
