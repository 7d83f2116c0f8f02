"""The disk that each node boots: this machine's programs, with the images already imported."""

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import images
from control_plane import INSTALLED, daemon
from harness import wait_until

HERE = Path(__file__).resolve().parent
# A folder of unpacked packages to lay over the disk, such as a newer kernel or containerd.
OVERLAY = os.environ.get("BELLGLASS_NODE_OVERLAY")
PROGRAMS = "busybox containerd containerd-shim-runc-v2 runc runsc nft".split()
PLUGINS = [f"/usr/lib/cni/{name}" for name in ("ptp", "host-local", "loopback")]
TOOLS = """sh bash cat chmod cp curl cut dd env find git grep gzip head id ln ls mkdir mknod mv od
    rm sed seq setsid sha256sum sleep sort stat stty tail tar tee timeout touch tr true uname
    wc python3""".split()

PAUSE = "images.test/pause:1"
IMAGE = "images.test/tools:1"  # Like Debian's, with what the conformance suite runs.
SMALL_IMAGE = "images.test/busybox:1"  # Like Alpine's.
AGENT_IMAGE = "images.test/claude:1"  # IMAGE with Claude Code, if `make test-agents` has got that.
AGENT = Path(os.environ.get("BELLGLASS_AGENTS", "/nonexistent"), "npm/node_modules/.bin/claude")
MERGED = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}


def found(name):
    return shutil.which(name, path="/usr/bin:/usr/sbin") or sys.exit(f"The node needs {name}.")


def with_libraries(programs):
    """{path below /usr: the file here}"""
    words = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout.split()
    paths = {*map(str, programs), *(w for w in words if w[0] == "/" and w[-1] != ":")}
    return {"usr/" + p.removeprefix("/usr")[1:]: Path(p) for p in sorted(paths)}


def applets():
    return set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}


def layer(files, links):
    folders = {name: images.entry(b"5") for name in ("usr", *MERGED.values(), "etc", "root")}
    folders["tmp"] = images.entry(b"5", mode=0o1777)
    accounts = {"etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\n"}
    contents = {name: path.read_bytes() for name, path in files.items()}
    contents["usr/bin/claude"] = "#!/bin/sh\nexec sleep 9999\n"  # For the guide's commands.
    linked = {name: images.link(target) for name, target in {**MERGED, **links}.items()}
    return images.tar({**folders, **accounts, **contents, **linked})


def tools_layer():
    library = Path(os.__file__).parent
    left_out = ("test", "config-", "ensurepip", "lib2to3", "distutils", "pydoc_data", "unittest")
    python = [p for p in library.rglob("*") if p.is_file()]
    python = [p for p in python if not p.relative_to(library).parts[0].startswith(left_out)]
    files = with_libraries([*map(found, TOOLS), *library.glob("lib-dynload/*.so")])
    files |= with_libraries(["/usr/lib/git-core/git-remote-http"])
    files |= {str(path)[1:]: path for path in python}
    return layer(files, {"usr/lib/git-core/git-remote-https": "git-remote-http"})


def agent_layer():
    files = with_libraries([AGENT])
    files["usr/bin/claude"] = files.pop(f"usr/{str(AGENT).removeprefix('/usr')[1:]}")
    return images.tar({name: path.read_bytes() for name, path in files.items()})


def layouts():
    """Each image runs as root and names a command, as most do."""
    links = {f"usr/bin/{name}": "busybox" for name in applets()}
    busybox = layer(with_libraries([found("busybox")]), links)
    tools = tools_layer()
    made = [(PAUSE, [busybox], ["sleep", "infinity"]), (SMALL_IMAGE, [busybox], ["sh"])]
    made += [(IMAGE, [tools], ["bash"])]
    made += [(AGENT_IMAGE, [tools, agent_layer()], ["bash"])] if AGENT.exists() else []
    for name, layers, command in made:
        yield images.oci(*layers, tags=[name], env=["PATH=/usr/sbin:/usr/bin"], command=command)


def import_images(folder, root):
    """Unpacking is slow under emulation, so a containerd with no other job does it here."""
    address = folder / "import.sock"
    (folder / "import.toml").write_text(
        f'version = 2\nroot = "{root}/var/lib/containerd"\nstate = "{folder}/import"\n'
        'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        f'[grpc]\naddress = "{address}"\n'
    )
    with daemon(folder, found("containerd"), "--config", "import.toml"):
        wait_until(address.exists, "containerd")
        for layout in layouts():
            argv = ["ctr", "-a", address, "-n", "k8s.io", "images", "import", "-"]
            subprocess.run(argv, input=images.tar(layout), check=True, stdout=subprocess.DEVNULL)


def kernel():
    """Debian's cloud kernel mounts an NVMe disk with no initramfs."""
    kernels = glob.glob(f"{OVERLAY}/boot/vmlinuz-*") if OVERLAY else []
    kernels = kernels or glob.glob("/boot/vmlinuz-*-cloud-amd64")
    return Path(max(kernels or sys.exit("The node needs linux-image-cloud-amd64.")))


def make(folder):
    root, version = folder / "root", kernel().name.removeprefix("vmlinuz-")
    for name in (*MERGED.values(), "proc", "sys", "dev", "run", "tmp", "var/log", "etc/kubernetes"):
        (root / name).mkdir(parents=True)
    for name, target in {**MERGED, "var/run": "/run", "usr/sbin/modprobe": "/bin/busybox"}.items():
        (root / name).symlink_to(target)
    for name in applets():
        (root / "usr/bin" / name).symlink_to("busybox")
    files = with_libraries([*map(found, PROGRAMS), *PLUGINS, INSTALLED / "kubelet"])
    files["usr/bin/kubelet"] = files.pop(f"usr{INSTALLED}/kubelet")
    for name, path in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / name)
    shutil.copy(folder / "cluster.pem", root / "etc/kubernetes")
    if kernel().parent == Path("/boot"):
        shutil.copytree(f"/lib/modules/{version}", root / "lib/modules" / version, symlinks=True)
    if OVERLAY:
        lay = 'tar -C "$0" -c . | tar -C "$1" -x --keep-directory-symlink'
        subprocess.run(["sh", "-c", lay, OVERLAY, root], check=True)
        subprocess.run([found("depmod"), "-b", root, version], check=True)
    shutil.copytree(HERE / "node", root, dirs_exist_ok=True)
    import_images(folder, root)
    mke2fs = [found("mke2fs"), "-q", "-t", "ext4", "-O", "^has_journal", "-d", root]
    subprocess.run([*mke2fs, folder / "disk", "16G"], check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(root)
