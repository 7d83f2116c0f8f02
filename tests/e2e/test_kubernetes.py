"""The row `kubernetes`, on a stand-in for kubectl. tests/cluster has it on a real cluster."""

import contextlib
import hashlib
import os
import signal
import subprocess
from types import SimpleNamespace

import pytest
from harness import DEADLINE, alive, wait_until
from pods import POD, StandIn
from rows import ROOT, verdicts, world_of
from servers import Server

ROW = ("--row", "kubernetes")
TOKEN = "tok-0123456789abcdefghijklmnopqrstuv"
EXPIRED = {"refuses": dict.fromkeys(["exec", "get", "delete"], "error: You must be logged in")}


def policy(name, selector=None, **rules):
    spec = {"podSelector": selector or {}, "policyTypes": ["Ingress", "Egress"], **rules}
    return {"metadata": {"name": name}, "spec": spec}


def waiting(reason, message):
    return {"containerStatuses": [{"state": {"waiting": {"reason": reason, "message": message}}}]}


def notices(session):
    return "\n".join(entry["text"] for entry in session.journal("notice"))


def refusal(world, *options, **more):
    done = world.sh("touch ran", *ROW, *options, status=125, **more)
    assert not (world.workspace / "ran").exists() and world.sessions() == []
    return done.stderr


@pytest.fixture(scope="module")
def pod(program):
    with world_of(program, "user") as world, contextlib.closing(Server("odd.test")) as server:
        cluster = StandIn(world, status_awaits_exec=True)
        shown = world.write(world.home / "shown/file", "one\n").parent
        options = ["--grant", "TOKEN@keyed.test", "--memory", "1G", "--ro", shown]
        options += ["--connect-to", f"odd.test:7070:127.0.0.1:{server.server_port}"]
        session = world.start(*ROW, *options, env={"TOKEN": TOKEN})
        yield SimpleNamespace(world=world, cluster=cluster, session=session, shown=shown)


shares_pod = pytest.mark.xdist_group("pod")


@shares_pod
def test_the_pod_is_restricted_and_the_cluster_collects_it(pod):
    (job,), (closing,) = pod.cluster.made("job"), pod.cluster.made("policy")
    spec = job["spec"]["template"]["spec"]
    (container,) = spec["containers"]
    assert spec["automountServiceAccountToken"] is False and spec["hostUsers"] is False
    assert spec["securityContext"]["runAsNonRoot"] and container["image"] == "images.test/tools"
    assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert "/tmp" not in [mount["mountPath"] for mount in container["volumeMounts"]]
    assert container["resources"]["limits"] == {"memory": str(1 << 30)}
    assert job["spec"]["ttlSecondsAfterFinished"] and job["spec"]["activeDeadlineSeconds"] is None
    assert [owner["kind"] for owner in closing["metadata"]["ownerReferences"]] == ["Pod"]
    assert set(closing["spec"]) == {"podSelector", "policyTypes"}
    files = [path for path in pod.cluster.state.rglob("*") if path.is_file()]
    assert len(files) > 10 and not any(TOKEN.encode() in path.read_bytes() for path in files)
    measured = pod.session.connect().get("isolation")
    reach = {attempt["what"]: attempt["result"] for attempt in measured["reach"]}
    assert reach["the API server"] == reach["the node's kubelet"] == "blocked"
    assert reach["the cluster's DNS"] == "absent" and "DNS" not in measured["network"]["evidence"]


@shares_pod
def test_tasks_have_the_images_variables_and_not_the_clusters(pod):
    env = pod.session.sh("env").stdout
    assert "FROM_IMAGE=yes" in env and "PATH=/image/bin:" in env and "KUBERNETES" not in env


@shares_pod
def test_any_port_of_a_name_asks_and_an_address_fails_at_once(pod):
    client = pod.session.spawn("curl -sS http://odd.test:7070")
    (request,) = pod.session.wait_pending()
    assert (request["host"], request["port"], request["program"]) == ("odd.test", 7070, "curl")
    pod.session.run("approve", request["id"])
    assert client.stdout.read() == "hello from odd.test:7070\n"
    script = """import socket
socket.create_server(("127.0.0.1", 443))
print(socket.socket().connect_ex(("10.0.0.99", 443)))"""
    assert pod.session.run("exec", "--", "python3", "-ISc", script).stdout == "101\n"


@shares_pod
def test_files_that_their_owner_has_locked_stay_in_step(pod):
    world, session = pod.world, pod.session
    number = session.run("checkpoint").stdout.strip()
    session.sh("mkdir locked; echo in > locked/file; chmod 555 locked; echo x > ~/.cache/own")
    session.sh("echo kept > ~/unread; chmod 200 ~/unread")
    assert world.read("locked/file") == "in\n"
    assert not list(world.state.rglob("own"))
    assert [path.stat().st_size for path in world.state.rglob("unread")] == [5]
    session.run("rollback", number, "--yes")
    world.write(pod.shown / "new", "two\n")
    script = f"test ! -e locked && cat {pod.shown}/* && ! touch {pod.shown}/mine 2>/dev/null"
    assert session.sh(script).stdout == "one\ntwo\n"


@shares_pod
def test_a_checkpoint_leaves_a_shells_job_in_the_foreground(pod):
    job = "sh -c 'echo up; until test -e go; do sleep .02; done'"
    client = pod.session.spawn(f'bash -mc "{job}; echo \\$?"')
    assert client.stdout.readline() == "up\n"
    for _ in range(3):
        pod.session.run("checkpoint")
    pod.world.write("go", "")
    assert client.stdout.read() == "0\n"


@shares_pod
def test_cut_streams_and_an_expired_token_lose_nothing(pod):
    cluster, session = pod.cluster, pod.session
    lines = [hashlib.sha256(bytes([i])).hexdigest() * 500 + "\n" for i in range(4)]
    argv = [pod.world.program, "exec", session.name, "--", "tee", "copy"]
    client = pod.world.spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def say(line):
        client.stdin.write(line)
        client.stdin.flush()

    cluster.behave(context="another")
    for line in lines[:3]:
        say(line)
        assert client.stdout.readline() == line
        cut = cluster.exec_pid()
        if line == lines[2]:
            cluster.behave(**EXPIRED)
        os.kill(cut, signal.SIGKILL)
    say(lines[3])
    wait_until(lambda: "must be logged in" in notices(session), "a notice of the drop")
    cluster.behave()
    assert client.communicate(timeout=DEADLINE)[0] == lines[3]
    assert pod.world.read("copy") == "".join(lines)
    assert "is back" in notices(session) and len(cluster.made("job")) == 1


@shares_pod
def test_a_task_cannot_end_the_init_or_stand_in_for_the_host(pod):
    script = """import os, socket
for signal in 15, 10, 19, 9:
    os.kill(1, signal)
print(os.access("/proc/1/mem", os.R_OK), os.access("/proc/1/fd", os.R_OK))
ours, theirs = socket.socketpair()
init = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
init.connect(b"\\0bellglass-init".ljust(108, b"\\0"))
socket.send_fds(init, [b"x"], [theirs.fileno()] * 3)
theirs.close()
print(ours.recv(40)[:8])
ours.send(b"k" * 64 + b"\\0\\x20" + b"f" * 32)
print(ours.recv(40))"""
    before = pod.cluster.exec_pid()
    said = pod.session.run("exec", "--", "python3", "-ISc", script).stdout
    assert said == "False False\nb'bgpod 1\\n'\nb''\n" and pod.cluster.exec_pid() == before


OURS = {"key": "app.kubernetes.io/managed-by", "values": ["bellglass"]}
NO_ROOM = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "no cpu",
}
REFUSALS = {
    "does not enforce its NetworkPolicy": {"enforces": False},
    "cannot be shown": {"unreachable": True},
    "NetworkPolicy dns lets traffic out": {"policies": [policy("dns", egress=[{}])]},
    "NetworkPolicy peers lets traffic into": {
        "policies": [
            policy("peers", {"matchExpressions": [OURS | {"operator": "In"}]}, ingress=[{}])
        ]
    },
    "added the volume cloud-token": {"injects": [{"name": "cloud-token"}]},
    "FailedCreate: exceeded quota: small": {
        "event": {"type": "Warning", "reason": "FailedCreate", "message": "exceeded quota: small"}
    },
    "ErrImagePull: no such tag": {"status": waiting("ErrImagePull", "no such tag")},
    "Unschedulable: no cpu": {"status": {"conditions": [NO_ROOM]}},
    "kubectl exec: exec is forbidden": {"refuses": {"exec": "exec is forbidden"}},
    "Job: jobs are forbidden": {"refuses": {"create": "jobs are forbidden"}},
}
TIMING_OUT = ("does not enforce its NetworkPolicy", "cannot be shown", "Unschedulable: no cpu")


@pytest.mark.parametrize("reason", REFUSALS)
def test_a_start_is_refused_with_the_reason_and_leaves_no_pod(world, reason):
    patience = f"start-timeout = {DEADLINE // 6}s" if reason in TIMING_OUT else ""
    cluster = StandIn(world, patience, **REFUSALS[reason])
    assert reason in refusal(world)
    assert "injects" not in REFUSALS[reason] or not (cluster.state / "exec").exists()
    cluster.wait_all_deleted()


def test_settings_that_cannot_work_are_refused_before_kubectl_runs(world):
    cluster = StandIn(world)
    inside = world.write("kubeconfig", "")
    assert "can write the kubeconfig" in refusal(world, env={"KUBECONFIG": str(inside)})
    assert "push the image" in refusal(world, "--image", "./image.tar")
    assert "leave out --pids" in refusal(world, "--pids", "99")
    assert "name its directory" in refusal(world, "--ro", "/usr/bin/env")
    assert "does nothing" in world.sh("true", "--namespace", "n", status=125).stderr
    (world.config / "config").unlink()
    assert "give --image" in refusal(world)
    (row,) = world.json("matrix", *ROW)
    assert "set kubernetes.image" in row["reason"] and not (cluster.state / "calls").exists()


def test_the_matrix_measures_a_pod_where_the_namespace_is_closed_and_has_no_user_namespaces(world):
    others = policy("web", {"matchExpressions": [OURS | {"operator": "NotIn"}]}, egress=[{}])
    cluster = StandIn(
        world,
        "namespace = agents",
        policies=[policy("default-deny"), others],
        with_user_namespace=waiting("CreateContainerError", "user namespaces are not supported"),
    )
    (row,) = world.json("matrix", *ROW)
    assert verdicts(row) == POD.expected and "default-deny" in row["network"]["evidence"]
    assert row["engine"].startswith("pod agents/bellglass-")
    specs = [job["spec"]["template"]["spec"] for job in cluster.made("job")]
    assert sorted("hostUsers" in spec for spec in specs) == [False, True]
    verbs = [line.split("=agents ")[1][:8] for line in (cluster.state / "calls").open()]
    assert verbs[verbs.index("delete j") :][:3] == ["delete j", "get pod ", "create -"]
    cluster.wait_all_deleted()


def ending(session):
    session.run("wait", status=125)
    return session.record()["error"]


def test_a_lost_pod_ends_the_session_with_the_reason_and_it_resumes_in_another(world):
    cluster = StandIn(world)
    script = "echo run >> runs; while :; do echo $((i += 1)) > count; sleep .01; done"
    session = world.start(*ROW, command=("sh", "-c", script))
    wait_until((world.workspace / "count").exists, "the agent's work")
    evicted = cluster.change_pod(status={"reason": "Evicted", "message": "low on memory"})
    (last,) = cluster.state.glob("bellglass-*/**/project/count")
    session.sh("echo late > late")
    os.kill(evicted["first"], signal.SIGTERM)
    assert "Evicted: low on memory" in ending(session) and "bellglass resume" in ending(session)
    assert world.read("count") == last.read_text()

    session.run("resume", "--detach")
    wait_until(lambda: world.read("runs") == "run\nrun\n", "the agent in a new pod")
    number = session.run("checkpoint").stdout.strip()
    lost = cluster.change_pod(metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"})
    os.kill(lost["first"], signal.SIGKILL)
    assert "it was deleted" in ending(session) and "may be missing" in notices(session)
    assert "+late" in session.run("diff", "0", number).stdout
    cluster.wait_all_deleted()


def test_an_evicted_agent_goes_on_in_its_conversation_three_times_in_the_same_cluster(world):
    cluster = StandIn(world)
    script = '#!/bin/sh\necho "$* $MINE" >> runs; echo "run $(wc -l < runs)"; exec sleep 999\n'
    agent = world.write(world.root / "tools/tool", script, 0o755)
    profile = "[conversation]\nresume = --chat ${ID}\nheader = x-chat\n[sandbox]\nenv = MINE\n"
    world.write(world.config / "profiles/tool", profile)
    window = world.tui(*ROW, "--ro", agent.parent, agent, "the prompt", env={"MINE": "mine"})

    def evict(run):
        wait_until(lambda: world.read("runs").count("\n") == run, f"run {run}")
        session.sh("true")
        drain = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
        pod = cluster.change_pod(
            status={"conditions": [drain]}, metadata={"deletionTimestamp": "2030-01-01T00:00:00Z"}
        )
        if run == 3:  # Its node is removed, and the pod with it.
            (cluster.state / pod["metadata"]["name"].replace("-pod", ".pod")).unlink()
        os.kill(pod["first"], signal.SIGKILL if run in (2, 3) else signal.SIGTERM)

    window.wait("run 1")
    (session,) = world.sessions()
    cluster.behave(context="another")
    evict(1)
    window.wait("run 2")
    window.prefix("d")
    window.wait("detached")
    evict(2)
    evict(3)
    evict(4)
    assert "EvictionByEvictionAPI" in ending(session)
    assert world.read("runs") == "the prompt mine\n" + " mine\n" * 3
    assert notices(session).count("goes on in a new pod") == 3
    cluster.wait_all_deleted()


def test_moving_git_away_and_back_keeps_the_users_config(world):
    StandIn(world)
    world.git_init()
    world.host("git config core.pager mine; git init -q other")
    config = world.read(".git/config")
    session = world.start(*ROW, "--headless")

    def step(script):
        session.sh(script)
        session.run("checkpoint")

    step("mv .git away")
    assert world.read("away/config") == config and not (world.workspace / ".git").exists()
    step("mv away .git")
    assert world.read(".git/config") == config and "denied" not in notices(session)

    path = world.workspace / ".git/config"
    for first in "rm .git/config", ": > .git/config":
        step(f"sed s/mine/theirs/ .git/config > theirs; {first}")
        # A write in place may cross twice, and the second would conflict with the config's return.
        step("mv theirs .git/config; git -C other config core.pager theirs")
        wait_until(lambda: path.exists() and path.read_text() == config, "the config's return")
        assert session.sh("cat .git/config").stdout == config
    assert not list(world.workspace.rglob("*conflict*"))
    assert "theirs" not in world.read("other/.git/config")


def test_a_session_ends_once_its_pod_has_a_way_out_and_needs_no_gzip(world):
    cluster = StandIn(world, lacks=["/usr/bin/gzip"])
    session = world.start(*ROW)
    assert (cluster.state / "calls").read_text().count(" exec ") == 2
    cluster.behave(enforces=False)
    wait_until(lambda: (cluster.state / "silent").read_text() == "false", "the network to open")
    os.kill(cluster.exec_pid(), signal.SIGKILL)
    assert "the pod reaches the API server" in ending(session)


def test_a_session_ends_once_a_policy_opens_a_way_at_which_it_does_not_knock(world):
    cluster = StandIn(world)
    session = world.start(*ROW)
    cluster.behave(policies=[policy("web", egress=[{"ports": [{"port": 80}]}])])
    os.kill(cluster.exec_pid(), signal.SIGKILL)
    assert "NetworkPolicy web lets traffic out" in ending(session)


def test_a_start_that_is_interrupted_leaves_no_pod(world):
    cluster = StandIn(world, status={"phase": "Pending"})
    client = world.spawn([world.program, "--headless", *ROW, "true"])
    wait_until(lambda: cluster.made("pod"), "the pod")
    client.send_signal(signal.SIGINT)
    assert client.wait(DEADLINE) != 0
    cluster.wait_all_deleted()


def test_a_pod_ends_itself_when_its_stream_stays_away(world):
    cluster = StandIn(world, "linger = 1s")
    session = world.start(*ROW, "--network", "none")
    assert session.connect().get("isolation")["network"]["verdict"] == "none"
    assert "resolve" in session.sh("curl -sS http://a.test", status=6).stderr
    (running,) = cluster.made("pod")
    cluster.behave(**EXPIRED)
    os.kill(cluster.exec_pid(), signal.SIGKILL)
    wait_until(lambda: not alive(running["first"]), "the end of the pod")
    cluster.behave()
    assert "longer than kubernetes.linger" in ending(session)


@pytest.mark.slow
def test_what_fails_while_the_stream_is_away_does_not_happen_later(world):
    cluster = StandIn(world)
    session = world.start(*ROW)
    cluster.behave(**EXPIRED)
    os.kill(cluster.exec_pid(), signal.SIGKILL)
    assert "cannot be reached" in session.sh("touch late", status=125).stderr
    assert "did not answer" in session.run("checkpoint", status=1).stderr
    cluster.behave()
    assert session.sh("ls").stdout == ""


def test_attempts_get_a_pod_each(world):
    cluster = StandIn(world)
    world.git_init()
    script = 'echo "$BELLGLASS_SESSION" > mine'
    names = world.run("run", "-n", "2", *ROW, "--", "sh", "-c", script).stdout.split()
    for name in names:
        world.run("wait", name)
        assert f"+{name}" in world.run("diff", name).stdout
    assert len(cluster.made("job")) == 2 and not (world.workspace / "mine").exists()


@pytest.mark.skipif(not ROOT, reason="the stand-in runs gVisor only as root")
def test_under_gvisor(program, serve):
    server = serve()
    with world_of(program, "root") as world:
        cluster = StandIn(world, policies=[policy("default-deny")])
        world.write("kept", "one\n")
        options = ["--runtime-class", "gvisor", "--allow", "mock.test", *server.options]
        session = world.start(*ROW, *options)
        cells = verdicts(session.connect().get("isolation"))
        assert cells == POD.expected | {"kernel": "isolated"}
        os.kill(cluster.exec_pid(), signal.SIGKILL)
        number = session.run("checkpoint").stdout.strip()
        session.sh(f"mkdir d; curl -sS {server.url} > d/page; echo two >> kept")
        assert (world.read("d/page"), world.read("kept")) == (
            "hello from mock.test\n",
            "one\ntwo\n",
        )
        session.run("rollback", number, "--yes")
        assert session.sh("cat kept; ls").stdout == "one\nkept\n"
        session.run("stop")
        (sandbox,) = cluster.state.glob("bellglass-*/pid")
        wait_until(lambda: not alive(int(sandbox.read_text())), "the end of gVisor")
