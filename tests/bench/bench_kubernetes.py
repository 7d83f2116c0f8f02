"""A pod session's start and first transfer beside kubectl's own, and what an idle one costs.

It starts the cluster of `make test-cluster`, and so runs only when B names it.
"""

import json
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))

from cluster import PATIENCE, running, wait_slowly
from figures import Figure, elapsed_ms
from node_disk import IMAGE

ORDINARY_USER = True
ROUNDS = int(os.environ.get("ROUNDS", "3"))
FILES, FILE_SIZE = 2000, 8000
SETTLING_SECONDS, IDLE_SECONDS = 10, 60  # The proof is repeated once in that time.
NAMESPACE = f"bench-{os.getpid()}"
ANSWER = ["sh", "-c", "read line; echo $line; read line"]


def until_answer(world, argv, **options):
    """The running process, and the ms until the command in its pod had echoed a line."""
    start = time.perf_counter()
    process = world.spawn(argv, **options)
    print("up", file=process.stdin, flush=True)
    assert process.stdout.readline() == "up\n", process.communicate()[1]
    return process, (time.perf_counter() - start) * 1000


def wait_gone(cluster):
    """The node goes on tidying after the objects have gone, which would slow the next start."""
    cluster.wait_empty(NAMESPACE)
    left = "ls /var/lib/kubelet/pods"
    wait_slowly(lambda: not cluster.nodes()[-1].sh(left).strip(), "the node to forget the pod")


def ours(world, cluster, workspace):
    argv = [world.program, "--headless", "--row", "kubernetes", "--", *ANSWER]
    process, ms = until_answer(world, argv, cwd=workspace)
    process.communicate("\n", PATIENCE)
    wait_gone(cluster)
    return ms


def theirs(world, cluster, tree):
    """Only what `restricted` demands is overridden. It has a user namespace where ours has one."""
    drop = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {
        "securityContext": user,
        "hostUsers": not cluster.has_user_namespaces(),
        "containers": [{"name": "peer", "securityContext": drop}],
    }
    argv = f"kubectl run peer --image={IMAGE} --restart=Never --stdin --quiet".split()
    argv += ["--pod-running-timeout=10m", "--override-type=strategic"]
    argv += [f"--overrides={json.dumps({'spec': spec})}", "--", *ANSWER]
    process, start = until_answer(world, argv)
    copy = "tar c . | kubectl exec -i peer -- sh -c 'mkdir /tmp/copy && tar x -C /tmp/copy'"
    transfer = elapsed_ms(lambda: world.host(copy, cwd=tree, timeout=PATIENCE))
    process.communicate("\n", PATIENCE)
    cluster.delete("Pod", "peer", NAMESPACE)
    wait_gone(cluster)
    return start, transfer


def starts(world, cluster):
    tree, text = world.home / "tree", random.Random(1)
    for n in range(FILES):
        world.write(tree / f"d{n % 50}/f{n}.txt", text.randbytes(FILE_SIZE // 2).hex())

    def turn():
        empty = ours(world, cluster, world.workspace)
        times = empty, ours(world, cluster, tree) - empty, *theirs(world, cluster, tree)
        print("a round, in ms:", *map(round, times), file=sys.stderr)
        return times

    rounds = zip(*(turn() for _ in range(ROUNDS)), strict=True)
    start, transfer, run, tar = map(statistics.median, rounds)
    yield Figure("A pod session's start", start, "ms", "kubectl run", run, at_most=1.3)
    what = f"What {FILES:,} files of {FILE_SIZE // 1000} kB add to it"
    yield Figure(what, transfer, "ms", "tar through kubectl exec", tar, at_most=1.5)


def cpu_ms(pids):
    """With that of the children that they have reaped."""
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    reaped = sum(int(stat[13]) + int(stat[14]) for stat in stats) * 1000 / os.sysconf("SC_CLK_TCK")
    threads = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return reaped + sum(int(path.read_text().split()[0]) for path in threads) / 1e6


def api_calls(cluster):
    """Those that concern a pod, a Job or a policy."""
    with cluster.open("GET", "/metrics") as metrics:
        counts = re.findall(r"^apiserver_request_total{(.*)} (\S+)", metrics.read().decode(), re.M)
    ours = re.compile('resource="(jobs|pods|networkpolicies)"')
    return sum(float(n) for labels, n in counts if ours.search(labels))


def idle(world, cluster):
    session = world.start("--row", "kubernetes", timeout=PATIENCE)
    processes = session.processes()
    kinds = {
        "kubectl": [pid for pid, name in processes.items() if name.endswith("kubectl")],
        "the gate": [pid for pid, name in processes.items() if "gate" in name],
        "all processes here": list(processes),
    }
    time.sleep(SETTLING_SECONDS)
    before = {name: cpu_ms(pids) for name, pids in kinds.items()}
    asked = api_calls(cluster)
    time.sleep(IDLE_SECONDS)
    for name, pids in kinds.items():
        rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
        own = sum(map(int, re.findall(r"Pss_Anon:\s+(\d+)", rollups))) / 1000
        yield Figure(f"An idle pod session: unshared memory of {name}", own, "MB")
        spent = (cpu_ms(pids) - before[name]) / IDLE_SECONDS
        yield Figure(f"An idle pod session: processor time of {name}", spent, "ms/s")
    yield Figure("An idle pod session: processes here", len(processes), "")
    yield Figure("An idle pod session: API calls in a minute", api_calls(cluster) - asked, "")
    stored = [cluster.list(kind, NAMESPACE) for kind in ("Job", "Pod", "NetworkPolicy")]
    yield Figure("An idle pod session: its objects, as JSON", len(json.dumps(stored)) / 1000, "kB")
    node = cluster.nodes()[-1]
    pod = int(node.sh("cat /sys/fs/cgroup/kubepods/memory.current"))
    yield Figure("An idle pod session: memory of the pod", pod / 1e6, "MB")
    shim = node.sh("grep RssAnon /proc/$(pidof containerd-shim-runc-v2)/status").split()[1]
    yield Figure("An idle pod session: memory of containerd's shim", int(shim) / 1000, "MB")
    session.run("stop", timeout=PATIENCE)
    wait_gone(cluster)


def measure(world):
    if "kubernetes" not in sys.argv:
        return
    with running() as cluster:
        cluster.add_namespace(NAMESPACE)
        wish = "always" if cluster.has_user_namespaces() else "never"
        cluster.settle_in(world, NAMESPACE, f"user-namespace = {wish}")
        yield from idle(world, cluster)
        yield from starts(world, cluster)
