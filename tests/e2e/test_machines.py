"""What is particular to the rows with a guest kernel. test_conformance.py has the rest."""

import glob
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import SOURCE, alive, stage, wait_until
from rows import KERNEL, KVM, ROOT, cases, only, world_of

ACCEPTED = SOURCE / "tests/fixtures/firecracker/accepted.json"
MONITORS = ("qemu-system-x86", "firecracker", "cloud-hyperviso")


def one_user(*names):
    """Each row once, for whoever runs the tests: root is the user with more to give up."""
    return [case for case in only(*names) if case.values[0][1] == ("root" if ROOT else "user")]


def guest_fixture(params):
    @pytest.fixture(params=params)
    def fixture(request, program):
        row, who = request.param
        with world_of(program, who) as world:
            world.row = ["--row", row.name]
            yield world

    return fixture


disks = guest_fixture(one_user("qemu-disk", "firecracker"))
every_disks = guest_fixture(only("qemu-disk", "firecracker"))
qemu_disk = guest_fixture(one_user("qemu-disk"))
virtiofs = guest_fixture(one_user("qemu-virtiofs"))
sharing = guest_fixture(one_user("qemu-virtiofs", "kata"))
kata = guest_fixture(one_user("kata"))
firecracker = guest_fixture(one_user("firecracker"))
guest = guest_fixture(one_user("qemu-disk", "qemu-virtiofs", "firecracker", "kata"))
own_guest = guest_fixture(one_user("qemu-virtiofs", "firecracker"))
separate = guest_fixture(cases(lambda row: row.expected["kernel"] == "separate"))


def monitor_of(session):
    (pid,) = [pid for pid, name in session.processes().items() if name in MONITORS]
    return pid


def notices(session):
    return "\n".join(entry["text"] for entry in session.journal("notice"))


def test_the_monitor_is_unprivileged_and_nothing_is_attached_without_a_network(separate):
    session = separate.start(*separate.row, "--network", "none")
    assert session.sh("tail -n +3 /proc/net/dev | cut -d: -f1").stdout.split() == ["lo"]
    measured = session.connect().get("isolation")
    assert measured["network"]["verdict"] == "none"
    assert measured["emulated"] == ("emulated" in measured["engine"])
    monitor = Path(f"/proc/{monitor_of(session)}")
    status = dict(line.split(":", 1) for line in (monitor / "status").read_text().splitlines())
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
    if "kata" not in separate.row:
        assert (monitor / "root/boot/kernel").exists()
        assert not Path(f"{monitor}/root{separate.home}").exists()
        assert not (monitor / "root/vm/api").exists()


def test_guest_root_cannot_lift_the_hosts_guards(virtiofs):
    virtiofs.git_init()
    virtiofs.write("hidden.txt", "canary")
    virtiofs.write(".env", "GITHUB_TOKEN=ghp_" + "canary" * 6 + "\n")
    script = """mkdir /tmp/all; mount -t virtiofs files /tmp/all; cd "/tmp/all$PWD"
        mount -o remount,rw /tmp/all; echo through > plain; cat hidden.txt
        grep canary .env; printf '[core]\\nfsmonitor = evil\\n' >> .git/config
        touch /tmp/all/usr/planted
        touch /usr/layered && echo layer"""
    assert virtiofs.sh(script, *virtiofs.row, "--hide", "hidden.txt").stdout == "layer\n"
    assert virtiofs.read("plain") == "through\n" and "evil" not in virtiofs.read(".git/config")
    assert not os.path.exists("/usr/planted") and not os.path.exists("/usr/layered")


def test_kata_names_its_hypervisor_and_keeps_the_guards_on_the_host(kata):
    kata.git_init()
    kata.write("hidden.txt", "canary")
    session = kata.start(*kata.row, "--hide", "hidden.txt", "--memory", "512M")
    assert re.search("hypervisor (qemu|clh) ", session.connect().get("isolation")["engine"])
    assert session.sh("touch /usr/layered; grep -c ' virtiofs ' /proc/mounts").stdout == "1\n"
    assert not os.path.exists("/usr/layered") and "kata-" not in Path("/etc/passwd").read_text()
    assert 400_000 < int(session.sh("head -1 /proc/meminfo").stdout.split()[1]) < 512 << 10
    assert "nor --pids" in kata.sh("true", *kata.row, "--pids", "20", status=125).stderr


def test_virtiofs_says_that_it_saves_no_memory_and_shows_host_edits_at_once(virtiofs):
    session = virtiofs.start(*virtiofs.row, "--kernel-args", "a-word-it-does-not-know")
    assert "files only" in session.run("checkpoint", "--memory", status=1).stderr
    for text in "long first text", "second":
        virtiofs.host(f"printf '{text}' > new; mv new f")
        assert session.sh("cat f").stdout == text


def test_a_held_write_holds_up_no_other_file(sharing):
    sharing.git_init()
    session = sharing.start(*sharing.row, "--unanswered", "hold")
    writer = session.spawn("echo 'echo ran' > .git/hooks/pre-commit")
    (request,) = session.wait_pending()
    assert session.sh("echo work > f; cat f").stdout == "work\n"
    hook = sharing.workspace / ".git/hooks/pre-commit"
    assert not hook.exists()
    session.run("approve", request["id"])
    assert writer.wait() == 0
    wait_until(hook.exists, "the approved hook")


def test_a_vast_sparse_file_does_not_hold_up_later_changes(disks):
    session = disks.start(*disks.row)
    session.sh("truncate -s 1T vast")
    session.sh("touch vast; echo done > later")
    assert disks.read("later") == "done\n"
    found = (disks.workspace / "vast").stat()
    assert (found.st_size, found.st_blocks) == (1 << 40, 0)


def disk_sync_of(session):
    (pid,) = [pid for pid, name in session.processes().items() if name == "bellglass-disksync"]
    return pid


@pytest.mark.parametrize(("harm", "word"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "hung")])
def test_a_lost_disk_sync_ends_the_session_and_changes_are_kept(qemu_disk, harm, word):
    session = qemu_disk.start(*qemu_disk.row)
    monitor, disk_sync = monitor_of(session), disk_sync_of(session)
    session.sh("echo saved > early")
    os.kill(disk_sync, harm)
    session.run("checkpoint", status=None)
    assert f"the guest's files has {word}" in session.run("wait", status=125).stderr
    assert qemu_disk.read("early") == "saved\n"
    wait_until(lambda: not alive(monitor) and not alive(disk_sync), "its processes to end")


def test_files_flow_both_ways_unasked_and_a_conflict_keeps_both(disks):
    disks.write("f", "base\n")
    script = """echo up > ready; until [ -e go ]; do sleep 0.1; done; seq 300000 > big
        echo kept > ~/note; echo theirs > f; exec sleep infinity"""
    session = disks.start(*disks.row, command=("sh", "-c", script))
    wait_until((disks.workspace / "ready").exists, "the guest's file")
    disk_sync = disk_sync_of(session)
    disks.write("go", "")
    wait_until(lambda: disks.read("f") == "theirs\n", "the guest's edit")
    assert disks.read("big").endswith("\n300000\n")

    # In one write, or the emptied file could be kept as a version of its own.
    writer = session.spawn("echo up; read go; echo inside 1<> f; echo done; read end")
    assert writer.stdout.readline() == "up\n"
    os.kill(disk_sync, signal.SIGSTOP)
    disks.write("f", "host\n")
    print(file=writer.stdin, flush=True)
    assert writer.stdout.readline() == "done\n"
    os.kill(disk_sync, signal.SIGCONT)
    wait_until(lambda: "f.guest-conflict" in notices(session), "the conflict's notice")
    assert session.sh("cat f f.guest-conflict").stdout == "host\ninside\n"
    assert (disks.read("f"), disks.read("f.guest-conflict")) == ("host\n", "inside\n")
    session.run("stop")
    assert session.run("resume", "--", "sh", "-c", "cat ~/note").stdout == "kept\n"


def test_a_rollback_resumes_the_whole_machine(every_disks):
    world = every_disks
    counter = """n=0; while :; do
        if [ -e /tmp/ask ]; then rm /tmp/ask; n=$((n + 1)); echo $n > /tmp/n; fi
        sleep 0.05; done"""
    ask = "rm -f /tmp/n; touch /tmp/ask; until [ -s /tmp/n ]; do sleep 0.05; done; cat /tmp/n"
    session = world.start(*world.row, command=("sh", "-c", counter))
    assert session.sh(f"echo early > f; echo disk > /etc/mine; {ask}").stdout == "1\n"
    number = session.run("checkpoint", "--memory").stdout.strip()
    for _ in range(2):
        assert session.sh(f"echo late > f; touch g; rm /etc/mine; {ask}").stdout == "2\n"
        before = monitor_of(session)
        session.run("rollback", number, "--yes")
        assert not alive(before)
        assert session.sh("ls; cat f /etc/mine").stdout == "f\nearly\ndisk\n"
    assert os.listdir(world.workspace) == ["f"]
    session.sh("getent hosts after.test")

    session.run("stop")
    world.run("resume", session.name, "--detach", "--", "sleep", "infinity")
    session.sh("touch /tmp/resumed g")
    session.run("rollback", number, "--yes")  # The saved machine went with its run.
    assert session.sh("ls . /tmp/resumed").stdout.split() == ["/tmp/resumed", ".:", "f"]


def test_sessions_from_one_snapshot_differ_in_entropy_and_have_the_time(disks):
    script = "cat /proc/sys/kernel/random/boot_id; od -An -N16 -tx8 /dev/urandom; date +%s"
    seen = []
    for _ in range(2):
        before = int(time.time())
        boot, random, now = disks.sh(script, *disks.row).stdout.splitlines()
        assert before - 2 <= int(now) <= time.time() + 2
        seen += [boot, random]
    assert len(set(seen)) == 4
    assert list(Path(disks.env["XDG_CACHE_HOME"]).glob("bellglass/machines/snapshot-*/memory"))


def test_the_snapshot_of_another_guest_init_is_not_reused(qemu_disk):
    cache = Path(qemu_disk.env["XDG_CACHE_HOME"]) / "bellglass/machines"
    qemu_disk.sh("true", *qemu_disk.row)
    before = set(cache.glob("snapshot-*"))
    qemu_disk.program = stage(qemu_disk.root / "bin")
    with qemu_disk.program.with_name("bellglass-init").open("ab") as init:
        init.write(os.urandom(16))
    qemu_disk.sh("true", *qemu_disk.row)
    assert set(cache.glob("snapshot-*")) - before


def memory_of(pid):
    found = bytearray()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, modes, *_ = line.split()
            start, end = (int(number, 16) for number in span.split("-"))
            if modes.startswith("rw"):
                found += os.pread(memory.fileno(), end - start, start)
    return found


def test_an_engine_jail_has_nothing_of_the_supervisors_memory(virtiofs):
    canary = "canary-5be1d0"
    session = virtiofs.start(*virtiofs.row, "--env", "PASSED", env={"PASSED": canary})
    assert session.sh("echo $PASSED").stdout == f"{canary}\n"
    jails = [pid for pid, name in session.processes().items() if name == "bellglass-jail"]
    assert len(jails) == 2
    for memory in map(memory_of, jails):
        assert b"bellglass-init" in memory and canary.encode() not in memory


def test_a_guest_is_held_to_its_limits(own_guest):
    script = "head -1 /proc/meminfo; for i in $(seq 30); do sleep 99 & done"
    done = own_guest.sh(script, *own_guest.row, "--memory", "256M", "--pids", "20", status=2)
    assert 150_000 < int(done.stdout.split()[1]) < 256 << 10 and "fork" in done.stderr


def test_the_disk_image_has_what_was_asked_for_and_no_more(qemu_disk):
    tool = qemu_disk.write(qemu_disk.home / "tools/bin/greet", "#!/bin/sh\necho hello\n", 0o755)
    qemu_disk.write(tool.with_name("other"), "#!/bin/sh\n", 0o755)
    env = {"PATH": f"{tool.parent}:{qemu_disk.env['PATH']}"}
    script = "greet; command -v other; test -e /etc/shadow -o -e /var/lib/dpkg || git --version"
    done = qemu_disk.sh(script, *qemu_disk.row, "--tool", "greet", env=env)
    assert done.stdout.startswith("hello\ngit version")


def test_an_image_is_the_root_filesystem(guest):
    image = guest.root / "image"
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    for path in "/bin/sh", *libraries:
        guest.write(f"{image}{path}", Path(path).read_bytes(), 0o755)
    guest.sh("test -e /usr/bin/git || echo inside > made", *guest.row, "--image", image)
    assert guest.read("made") == "inside\n"


def refused(world, words, *options):
    """Asserts a failed start, which leaves no monitor."""
    done = world.sh("true", *world.row, *options, status=125)
    assert re.search(words, done.stderr), done.stderr
    monitors = [p for p in glob.glob("/proc/*/mountinfo") if str(world.root) in read_or_empty(p)]
    assert monitors == []


def read_or_empty(path):
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def test_bad_options_are_refused_with_the_fix(qemu_disk):
    kernel = Path(glob.glob(KERNEL)[0]).read_bytes()
    text = qemu_disk.write(qemu_disk.home / "text", "no kernel\n")
    cut = qemu_disk.write(qemu_disk.home / "cut", kernel[:100000])
    refused(qemu_disk, "read the kernel .*No such file", "--kernel", "missing")
    refused(qemu_disk, "not a whole Linux kernel", "--kernel", text)
    refused(qemu_disk, "not a whole Linux kernel", "--kernel", cut)
    refused(qemu_disk, "where an agent can write", "--kernel", qemu_disk.write("k", kernel))
    refused(qemu_disk, "at least 192M", "--memory", "64M")
    refused(qemu_disk, "whole processors", "--cpus", "0.5")
    refused(qemu_disk, "--tool nothing: no such program", "--tool", "nothing")
    done = qemu_disk.sh("true", "--disk", "1G", status=125)
    assert "--disk does nothing on the row confined" in done.stderr


def test_kvm_is_used_if_it_works_and_else_refused_when_demanded(qemu_disk):
    if glob.glob(KVM) and os.access("/dev/kvm", os.R_OK | os.W_OK):
        session = qemu_disk.start(*qemu_disk.row)
        assert session.connect().get("isolation")["engine"].endswith("KVM")
    else:
        refused(qemu_disk, "no KVM: ", "--accel", "kvm")


def test_a_guest_that_panics_or_hangs_at_boot_is_reported(disks):
    refused(disks, "Kernel panic.*Unable to mount root", "--kernel-args", "rdinit=/missing")
    hang = ["--kernel-args", "rdinit=/missing root=/dev/never rootwait", "--boot-timeout", "1s"]
    refused(disks, "within 1s.*--boot-timeout|wait for", *hang, "--boot", "cold")


def test_a_full_disk_is_reported_and_changes_are_kept(qemu_disk):
    small = [*qemu_disk.row, "--disk", "16M"]
    session = qemu_disk.start(*small)
    monitor = monitor_of(session)
    done = session.sh("echo saved > early; cat /dev/zero > /var/filler", status=1)
    assert "No space left" in done.stderr
    wait_until(lambda: "disk is full" in notices(session), "the notice")
    qemu_disk.write("large", os.urandom(20 << 20))
    assert "raise --disk" in session.run("wait", status=125).stderr
    assert qemu_disk.read("early") == "saved\n" and not alive(monitor)
    refused(qemu_disk, "disk is full, with no room for .*large", *small)


# Takes the init's link with pidfd_getfd, as the guest's root can.
NONSENSE = """import ctypes, os
fd = next(f for f in os.listdir("/proc/1/fd") if "vport" in os.readlink(f"/proc/1/fd/{f}"))
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(1), int(fd), 0), b"\\xff" * 64)"""


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (["python3", "-Sc", NONSENSE], "nonsense"),
        (["sh", "-c", "echo c > /proc/sysrq-trigger"], "Kernel panic"),
    ],
    ids=["nonsense", "panic"],
)
def test_a_guest_that_breaks_ends_the_session_and_changes_are_kept(qemu_disk, harm, words):
    session = qemu_disk.start(*qemu_disk.row)
    monitor = monitor_of(session)
    session.sh("echo saved > early")
    session.run("exec", "--", *harm, status=None)
    assert words in session.run("wait", status=125).stderr
    assert qemu_disk.read("early") == "saved\n" and not alive(monitor)


def accepted_requests(log):
    """The distinct requests with a body, in order, that Firecracker's log says it carried out."""
    found = []
    for entry in log.split("The API server received a ")[1:]:
        match = re.match(r'(\w+) request on "(.*?)" with body (".*")\.\r?\n', entry)
        assert "executed successfully" in entry, entry
        if match:
            body = json.loads(json.loads(match[3]))
            found.append({"request": f"{match[1].upper()} {match[2]}", "body": body})
    return [request for i, request in enumerate(found) if request not in found[:i]]


def test_firecracker_accepts_the_recorded_requests(firecracker):
    """To record them anew, save what this prints when it fails."""
    prefix = firecracker.root / "engine"
    real = firecracker.write(
        prefix / "lib/real", Path(shutil.which("firecracker")).read_bytes(), 0o755
    )
    firecracker.write(
        prefix / "bin/firecracker",
        f"#!/usr/bin/sh\nexec {real} --api-sock /vm/api --level Info >> /vm/log\n",
        0o755,
    )
    env = {"PATH": f"{prefix}/bin:/usr/bin:/usr/sbin"}
    session = firecracker.start(*firecracker.row, "--memory", "256M", "--cpus", "1", env=env)
    session.run("rollback", session.run("checkpoint", "--memory").stdout.strip(), "--yes")
    log = next(firecracker.state.glob("sessions/*/scratch/machine/log")).read_text(errors="replace")
    engine = session.connect().get("isolation")["engine"].partition(",")[0]
    recorded = {"version": 1, "engine": engine, "accepted": accepted_requests(log)}
    print(json.dumps(recorded, indent=1))
    assert recorded["accepted"] == json.loads(ACCEPTED.read_text())["accepted"]
