"""A stand-in for kubectl and its cluster, which runs each pod in namespaces of this machine.

It knows only the calls that bellglass makes. Its state lies beside $KUBECONFIG, where
`cluster.json` says how the cluster behaves: see test_kubernetes.py. A pod's image is the host's
/usr and /etc, and its network has nothing but listeners that stand for the API server and the node.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import struct
import sys
import time

STATE = os.path.dirname(os.environ["KUBECONFIG"])
API, NODE = ("10.96.0.1", 443), ("10.0.0.5", 10250)
NAMESPACES = {"user": 0x10000000, "mnt": 0x20000, "net": 0x40000000, "pid_for_children": 0x20000000}
BIND, RECURSIVE, PRIVATE, DETACH = 0x1000, 0x4000, 0x40000, 2
ATTACH_FILTER, RETURN = 26, 6
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")
POD_ENV = {
    "PATH": "/image/bin:/usr/bin:/bin",
    "FROM_IMAGE": "yes",
    "KUBERNETES_SERVICE_HOST": API[0],
    "KUBERNETES_SERVICE_PORT": str(API[1]),
}
libc = ctypes.CDLL(None, use_errno=True)
folder = os.open(STATE, os.O_RDONLY)


def must(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def load(name):
    try:
        with open(os.open(name, os.O_RDONLY, dir_fd=folder)) as file:
            return json.load(file)
    except FileNotFoundError:
        return None


def save(name, value):
    temporary = f".{name}.{os.getpid()}"
    with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=folder), "w") as file:
        json.dump(value, file)
    os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)


def mount(source, target, kind=None, flags=BIND | RECURSIVE):
    if kind or os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.close(os.open(target, os.O_CREAT))
    must(libc.mount(source.encode(), target.encode(), kind and kind.encode(), flags, None))


def cover(root, path, text):
    source = f"{root}/.{os.path.basename(path)}"
    with open(source, "w") as file:
        file.write(text)
    mount(source, root + path)


def enter_root(pod, work):
    root, spec = f"{work}/root", pod["spec"]
    must(libc.mount(None, b"/", None, RECURSIVE | PRIVATE, None))
    mount("tmpfs", root, "tmpfs", 0)
    for path in (*SYSTEM, "/dev"):
        if os.path.islink(path):
            os.symlink(os.readlink(path), root + path)
        elif os.path.exists(path):
            mount(path, root + path)
    os.mkdir(f"{work}/tmp")
    mount(f"{work}/tmp", root + "/tmp")
    mount("proc", root + "/proc", "proc", 0)
    for path in CLUSTER.get("lacks", []):
        cover(root, path, "")
    cover(root, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
    cover(root, "/etc/resolv.conf", f"nameserver {spec['dnsConfig']['nameservers'][0]}\n")
    for m in spec["containers"][0]["volumeMounts"]:
        if "subPath" in m:
            cover(root, m["mountPath"], pod["metadata"]["annotations"][m["subPath"]])
        else:
            os.mkdir(f"{work}/{m['name']}")
            mount(f"{work}/{m['name']}", root + m["mountPath"])
    os.chdir(root)
    must(libc.pivot_root(b".", b"."))
    must(libc.umount2(b".", DETACH))


def unshare(spec):
    context, outer = spec["securityContext"], (os.getuid(), os.getgid())
    must(libc.unshare(sum(NAMESPACES.values()) - NAMESPACES["pid_for_children"]))
    settings = {
        "self/setgroups": "deny",
        "self/uid_map": f"{context['runAsUser']} {outer[0]} 1",
        "self/gid_map": f"{context['runAsGroup']} {outer[1]} 1",
        **{"sys/" + s["name"].replace(".", "/"): s["value"] for s in context["sysctls"]},
    }
    for path, text in settings.items():
        with open(f"/proc/{path}", "w") as file:
            file.write(text)


def interface(request, name, value):
    with socket.socket() as sock:
        must(
            libc.ioctl(
                sock.fileno(), request, name.encode().ljust(16, b"\0") + value.ljust(24, b"\0")
            )
        )


def add_default_route():
    device, anywhere = ctypes.create_string_buffer(b"lo"), b"\2".ljust(16, b"\0")
    route = struct.pack("8x48sH30xP24x", anywhere * 3, 1, ctypes.addressof(device))
    with socket.socket() as sock:
        must(libc.ioctl(sock.fileno(), 0x890B, route))


def serve(addresses):
    set_flags, set_address, set_mask = 0x8914, 0x8916, 0x891C
    interface(set_flags, "lo", b"\1")
    for i, (host, _) in enumerate(addresses):
        for request, value in (set_address, host), (set_mask, "255.255.255.255"):
            interface(request, f"lo:{i}", b"\2\0\0\0" + socket.inet_aton(value))
    add_default_route()
    return [socket.create_server(address, backlog=1024) for address in addresses]


def silence(server, silent):
    class Program(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_void_p))

    keep = (ctypes.c_uint32 * 2)(RETURN, 0 if silent else 0xFFFF)  # So many bytes of each packet.
    server.setsockopt(socket.SOL_SOCKET, ATTACH_FILTER, bytes(Program(1, ctypes.addressof(keep))))


def become(command):
    libc.prctl(38, 1, 0, 0, 0)  # No new privileges.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(command[0], command, POD_ENV)


def kubelet(name, pod):
    """Runs a pod until it ends, is deleted, or its test is over."""
    unshare(pod["spec"])
    servers = serve([] if CLUSTER.get("unreachable") else [API, NODE])
    keeper = os.getpid()
    must(libc.unshare(NAMESPACES["pid_for_children"]))
    started, starting = os.pipe()
    if not (first := os.fork()):
        libc.prctl(1, signal.SIGKILL)  # When its parent dies.
        enter_root(pod, f"{STATE}/{name}")
        become(pod["spec"]["containers"][0]["command"])
    os.close(starting)
    os.read(started, 1)
    pod["status"] |= {"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]}
    save(f"{name}.pod", pod | {"keeper": keeper, "first": first})
    ended, silent = os.pidfd_open(first), False
    while not select.select([ended], [], [], 0.03)[0]:
        closed = bool(CLUSTER.get("policies") or load(f"{name}.policy"))
        if silent != (silent := closed and (load("cluster.json") or {}).get("enforces", True)):
            for server in servers:
                silence(server, silent)
            save("silent", silent)
        if not os.access("cluster.json", os.F_OK, dir_fd=folder):
            os.kill(first, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(first, 0)[1])
    if pod := load(f"{name}.pod"):
        state = {"terminated": {"reason": "Error", "exitCode": status % 256}}
        pod["status"] |= {"phase": "Failed", "containerStatuses": [{"state": state}]}
        save(f"{name}.pod", pod)


def runsc(*words):
    return ["runsc", f"--root={STATE}/runsc", "--network=none", "--ignore-cgroups", *words]


def gvisor(name, pod):
    """Root's alone. It has no network but a loopback, so the namespace must have a policy."""
    work, spec = f"{STATE}/{name}", pod["spec"]
    os.makedirs(f"{work}/root/etc")
    files = {"/etc/resolv.conf": f"nameserver {spec['dnsConfig']['nameservers'][0]}\n"}
    binds = {path: path for path in SYSTEM if os.path.exists(path)}
    for m in spec["containers"][0]["volumeMounts"]:
        if "subPath" in m:
            files[m["mountPath"]] = pod["metadata"]["annotations"][m["subPath"]]
        else:
            os.mkdir(binds.setdefault(m["mountPath"], f"{work}/{m['name']}"))
            os.chmod(binds[m["mountPath"]], 0o777)
    for path, text in files.items():
        with open(f"{work}/root{path}", "w") as file:
            file.write(text)
    process = {
        "user": {"uid": 1000, "gid": 1000},
        "args": spec["containers"][0]["command"],
        "env": [f"{key}={value}" for key, value in POD_ENV.items()],
        "cwd": "/",
    }
    mounts = [{"destination": to, "source": path, "type": "bind"} for to, path in binds.items()]
    with open(f"{work}/config.json", "w") as file:
        bundle = {"process": process, "mounts": mounts, "root": {"path": "root"}}
        json.dump({"ociVersion": "1.0.0", **bundle}, file)
    os.spawnvp(
        os.P_WAIT,
        "runsc",
        runsc("run", "--detach", f"--bundle={work}", f"--pid-file={work}/pid", name),
    )
    sandbox = os.pidfd_open(load(f"{name}/pid"))
    pod["status"] |= {"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]}
    save(f"{name}.pod", pod)
    while not load(f"{name}.deleted") and os.access("cluster.json", os.F_OK, dir_fd=folder):
        time.sleep(0.05)
    signal.pidfd_send_signal(sandbox, signal.SIGKILL)


def start_pod(name, job):
    pod = job["spec"]["template"]
    pod["metadata"] |= {"name": name + "-pod", "uid": "uid-of-pod"}
    pod["spec"]["nodeName"] = "node-1"
    pod["spec"]["volumes"] += CLUSTER.get("injects", [])
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    pod["status"] = {"phase": "Pending", "hostIP": NODE[0], "startTime": now}
    stuck = CLUSTER.get("status") or (
        "hostUsers" in pod["spec"] and CLUSTER.get("with_user_namespace")
    )
    if stuck:
        save(f"{name}.pod", pod | {"status": stuck})
    elif not os.fork():
        os.setsid()
        log = os.open("kubelet.log", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644, dir_fd=folder)
        for fd in range(3):
            os.dup2(log, fd)
        (gvisor if pod["spec"].get("runtimeClassName") == "gvisor" else kubelet)(name, pod)
        os._exit(0)


def create(words):
    made = json.load(sys.stdin)
    name = made["metadata"]["name"]
    made["metadata"] |= {"uid": "uid-" + name, "namespace": OPTIONS.get("--namespace", "default")}
    save(name + (".job" if made["kind"] == "Job" else ".policy"), made)
    print(json.dumps(made), flush=True)
    if made["kind"] == "Job" and "event" not in CLUSTER:
        start_pod(name, made)


def watch(read):
    last = None
    for _ in range(30000):
        if (now := read()) != last:
            print(json.dumps(last := now, indent=4), flush=True)
        time.sleep(0.01)


def as_reported(pod):
    lags = pod and CLUSTER.get("status_awaits_exec") and not load("exec")
    return pod | {"status": {"phase": "Pending"}} if lags else pod


def start_of(name):
    pod = load(name.removesuffix("-pod") + ".pod")
    return {"type": "Normal", "reason": "Started"} if pod and "first" in pod else None


def get(words):
    if words[0] == "pods":
        watch(lambda: as_reported(load(OPTIONS["--selector"].partition("=")[2] + ".pod")))
    elif words[0] == "events":
        watch(lambda: CLUSTER.get("event") or start_of(OPTIONS["--field-selector"].split("=")[1]))
    elif words[0] == "networkpolicies":
        print(json.dumps({"items": CLUSTER.get("policies", [])}))
    elif pod := load(words[1].removesuffix("-pod") + ".pod"):
        print(json.dumps(pod))


def patch(words):
    job = load(words[1] + ".job")
    job["spec"] |= json.loads(OPTIONS["--patch"])["spec"]
    save(words[1] + ".job", job)


def delete(words):
    save(words[1] + ".deleted", True)
    if (pod := load(words[1] + ".pod")) and "first" in pod and pod["status"]["phase"] == "Running":
        with contextlib.suppress(ProcessLookupError):
            os.kill(pod["first"], signal.SIGKILL)
    elif pod and "first" not in pod:
        os.unlink(f"{words[1]}.pod", dir_fd=folder)


def relay(routes):
    """Copies from each key to its value, until one of them ends."""
    unsent = dict.fromkeys(routes, b"")
    for sink in routes.values():
        os.set_blocking(sink, False)
    while True:
        sources = [source for source in routes if not unsent[source]]
        sinks = [routes[source] for source in routes if unsent[source]]
        readable, writable, _ = select.select(sources, sinks, [])
        for source in readable:
            unsent[source] = os.read(source, 1 << 16)
            if not unsent[source]:
                return
        for source, sink in routes.items():
            if sink in writable:
                unsent[source] = unsent[source][os.write(sink, unsent[source]) :]


def execute(words):
    pod = load(words[0].removesuffix("-pod") + ".pod")
    if not pod or pod["status"]["phase"] != "Running":
        sys.exit(f'Error from server (NotFound): pods "{words[0]}" not found')
    save("exec", os.getpid())
    kinds = NAMESPACES if "keeper" in pod else []
    for fd in [os.open(f"/proc/{pod['keeper']}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
        must(libc.setns(fd, 0))
    (its_in, our_out), (our_in, its_out) = os.pipe(), os.pipe()
    if not os.fork():
        os.dup2(its_in, 0)
        os.dup2(its_out, 1)
        become(
            COMMAND
            if kinds
            else runsc("exec", "--user=1000:1000", words[0].removesuffix("-pod"), *COMMAND)
        )
    os.close(its_in)
    os.close(its_out)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    relay({0: our_out, our_in: 1})


def config(words):
    print(CLUSTER.get("context", "first"))


CLUSTER = load("cluster.json")
own = sys.argv[1 : sys.argv.index("--")] if "--" in sys.argv else sys.argv[1:]
COMMAND = sys.argv[len(own) + 2 :]
OPTIONS = dict(word.partition("=")[::2] for word in own if word.startswith("--"))
verb, *rest = (word for word in own if not word.startswith("--"))
with open(f"{STATE}/calls", "a") as calls:
    calls.write(" ".join(own) + "\n")
if verb in CLUSTER.get("refuses", {}):
    sys.exit(CLUSTER["refuses"][verb])
if OPTIONS.get("--context", CLUSTER.get("context", "first")) != "first":
    sys.exit("error: that context is another cluster's")
verbs = {"create": create, "get": get, "patch": patch, "delete": delete, "exec": execute}
(verbs | {"config": config})[verb](rest)
