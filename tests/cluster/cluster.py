"""A real cluster. The control plane runs here, and each node in a QEMU guest on a bridge.

As a program, it runs a command with a cluster up. BELLGLASS_CLUSTER then names the cluster's
folder, which has the logs, and kubectl is set up for the user `dev`.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import control_plane
import enforcer
import node_disk
from control_plane import INSTALLED, SERVICE_ADDRESS, Api, daemon, path_of
from harness import alive, wait_until

ADDRESS = "10.200.0.1"
NODES_MAX = 9
PATIENCE = 600  # Seconds, for what an emulated node does.
# Most of these spare the emulator. With norandmaps, it translates each program only once.
KERNEL_OPTIONS = """root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet panic=-1
norandmaps highres=off tsc=reliable no_timer_check mitigations=off cryptomgr.notests
init_on_alloc=0 hardened_usercopy=off audit=0 lsm=landlock,yama randomize_kstack_offset=off"""
CONTROLLERS = """garbage-collector-controller job-controller ttl-after-finished-controller
    resourcequota-controller node-lifecycle-controller taint-eviction-controller
    pod-garbage-collector-controller root-ca-certificate-publisher-controller""".split()


def ip(commands):
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)


def wait_slowly(condition, what):
    """Asking the cluster ten times a second would slow it down."""
    return wait_until(lambda: condition() or time.sleep(0.5), what, PATIENCE)


class Node:
    def __init__(self, folder, number):
        self.name, self.address = f"node-{number}", f"10.200.0.{number + 10}"
        self.pid_file, self.log = folder / f"{self.name}.pid", folder / f"{self.name}.log"

    @property
    def pid(self):
        return int(self.pid_file.read_text())

    def sh(self, script):
        """Run a script as the node's root, and return its output."""
        with socket.create_connection((self.address, 23), timeout=5) as shell:
            shell.settimeout(PATIENCE)
            shell.sendall(f'(set -e\n{script}\n) </dev/null 2>&1; echo " $?"; exit\n'.encode())
            output, _, status = shell.makefile().read().rpartition(" ")
        if status != "0\n":
            raise OSError(f"{script} on {self.name}: {output}")
        return output

    def cut_power(self):
        pid = self.pid
        self.pid_file.unlink()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not alive(pid), "the end of QEMU")


class Cluster(Api):
    def nodes(self):
        """Those that have power."""
        every = (Node(self.folder, number) for number in range(1, NODES_MAX + 1))
        return [node for node in every if node.pid_file.exists()]

    def add_node(self):
        number = len(list(self.folder.glob("node-*.log"))) + 1
        node = Node(self.folder, number)
        ip(f"""tuntap add {node.name} mode tap
            link set {node.name} master cluster up
            route add 10.244.{number}.0/24 via {node.address}""")
        accel = "kvm" if any(Path("/sys/module").glob("kvm_[ai]*")) else "tcg"
        machine = f"""-accel {accel} -machine q35 -cpu Westmere -m 4G -nodefaults -display none
            -no-reboot -daemonize -pidfile {node.pid_file} -serial file:{node.log}
            -drive file={self.folder}/disk,format=raw,if=none,id=disk,snapshot=on
            -device nvme,drive=disk,serial=1 -kernel {node_disk.kernel()}
            -netdev tap,id=net,ifname={node.name},script=no,downscript=no
            -device virtio-net-pci,netdev=net,romfile=,mac=52:54:00:00:00:0{number}"""
        line = f"{KERNEL_OPTIONS} NODE={number}".replace("\n", " ")
        subprocess.run(["qemu-system-x86_64", *machine.split(), "-append", line], check=True)

        def ready():
            assert node.pid_file.exists(), node.log.read_text()
            listed = [n for n in self.list("Node") if n["metadata"]["name"] == node.name]
            return listed and not listed[0]["spec"].get("taints")

        wait_slowly(ready, lambda: f"{node.name}\n{node.log.read_text()}")
        node.sh(f"nft '{enforcer.commands(self)}'")
        return node

    def has_user_namespaces(self):
        status = self.call("GET", path_of("Node", name=self.nodes()[-1].name))["status"]
        handlers = status.get("runtimeHandlers", [])
        return any(handler.get("features", {}).get("userNamespaces") for handler in handlers)

    def settle_in(self, world, namespace=control_plane.NAMESPACE, config=""):
        """Make this the cluster of a world's sessions."""
        self.admit(world, namespace=namespace)
        text = (
            f"[kubernetes]\nimage = {node_disk.IMAGE}\nstart-timeout = {2 * PATIENCE}s\n{config}\n"
        )
        world.write(world.config / "config", text)

    def wait_empty(self, namespace):
        def left():
            kinds = ("Job", "Pod", "NetworkPolicy")
            return [(k, o["metadata"]["name"]) for k in kinds for o in self.list(k, namespace)]

        wait_slowly(lambda: not left(), lambda: f"the end of {left()}")

    def evict(self, namespace):
        """Evict the namespace's one pod, as a drain does, and return its name."""
        (name,) = (pod["metadata"]["name"] for pod in self.list("Pod", namespace))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.call("POST", f"{path_of('Pod', namespace, name)}/eviction", eviction)
        return name

    def set_policies(self, mode):
        """Choose one of enforcer.MODES. It holds when this returns."""
        assert mode in enforcer.MODES
        change = {"metadata": {"labels": {"policies": mode}}}
        self.call("PATCH", path_of("Namespace", name="kube-system"), change)
        for node in self.nodes():
            node.sh(f"nft '{enforcer.commands(self)}'")


def start(stack, folder):
    # With no kube-proxy, the API server has its service's address itself.
    ip(f"""link add cluster address 52:54:00:00:01:00 type bridge
        address add {ADDRESS}/24 dev cluster
        address add {SERVICE_ADDRESS}/32 dev cluster
        link set cluster up""")
    stack.callback(ip, "link delete cluster")
    users = {f"system:node:node-{n + 1}": "system:nodes" for n in range(NODES_MAX)}
    stack.enter_context(control_plane.api_server(folder, ADDRESS, 443, control_plane.USERS | users))
    cluster = Cluster(folder)
    for user in control_plane.USERS:
        (folder / f"{user}.kubeconfig").write_text(cluster.kubeconfig(user))
    common = ["--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0"]
    chosen = [f"--controllers={','.join(CONTROLLERS)}", "--root-ca-file=cluster.pem"]
    stack.enter_context(daemon(folder, INSTALLED / "kube-scheduler", *common))
    stack.enter_context(daemon(folder, INSTALLED / "kube-controller-manager", *common, *chosen))
    cluster.create("RuntimeClass", "gvisor", handler="runsc")
    node_disk.make(folder)
    stack.callback(lambda: [node.cut_power() for node in cluster.nodes()])
    cluster.add_node()
    enforcer.enforce(cluster)
    return cluster


@contextlib.contextmanager
def running():
    """The cluster that BELLGLASS_CLUSTER names, or else a new one."""
    if folder := os.environ.get("BELLGLASS_CLUSTER"):
        yield Cluster(folder)
        return
    assert os.environ.get("BELLGLASS_TEST_ISOLATED"), "run this through make"
    if os.getuid() != 0:
        sys.exit("The cluster's bridge and images need root; run this with sudo.")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bg-cluster-")))
        folder.chmod(0o755)
        yield start(stack, folder)


def main():
    for fatal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(fatal, signal.default_int_handler)
    with running() as cluster:
        env = {
            "BELLGLASS_CLUSTER": str(cluster.folder),
            "KUBECONFIG": str(cluster.folder / "dev.kubeconfig"),
            "KUBECACHEDIR": str(cluster.folder / "kubectl-cache"),
            "PATH": f"{cluster.folder}/bin:{os.environ['PATH']}",
        }
        print(f"The cluster is up, in {cluster.folder}.", file=sys.stderr)
        return subprocess.call(sys.argv[1:], env=os.environ | env)


if __name__ == "__main__":
    sys.exit(main())
