"""Old kernels. Above all Linux 5.13 to 5.18, whose Landlock lets no file change its directory."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import SOURCE, wait_until
from rows import ROOT, verdicts
from test_layers import image

OLD = ctypes.CDLL(None).syscall(444, 0, 0, 1) == 1
on_old = pytest.mark.skipif(not OLD, reason="test_on_a_kernel_made_old runs it")


@pytest.mark.skipif(OLD or not ROOT, reason="needs root, and a kernel that is not old already")
def test_on_a_kernel_made_old():
    tests = [sys.executable, "-m", "pytest", "--tb=short", "-k", "not in_memory", __file__]
    argv = [sys.executable, SOURCE / "tests/lab/old_kernel.py", *tests]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "4 passed" in done.stdout, done.stdout + done.stderr


@on_old
@pytest.mark.parametrize("transport", ["served", "synced"])
def test_files_move_and_are_rolled_back(world, transport):
    world.write("a/old", "old\n")
    world.git_init()
    world.write(".env", "API_TOKEN=tok-0123456789abcdefghij\n")
    session = world.start("--transport", transport)
    measured = session.connect().get("isolation")
    assert measured["engine"] == "namespaces, seccomp"
    assert " ".join(verdicts(measured).values()) == "own own shared unprivileged bind"
    assert "tok-0123" not in session.sh("cat .env").stdout
    number = session.run("checkpoint").stdout.strip()
    session.sh(
        "set -e; mkdir b /tmp/c; python3 -Sc \"import os; os.rename('a/old', 'b/new')\"\n"
        "ln b/new link; touch /tmp/d; ln /tmp/d /tmp/c; git add b; git commit -qm moved"
    )
    wait_until(lambda: (world.workspace / "link").exists(), "the link")
    assert world.read("b/new") == "old\n"
    session.run("rollback", number, "--yes")
    assert session.sh("cat a/old; ls").stdout == "old\na\n"
    movers = [pid for pid, name in session.processes().items() if name == "bellglass-mover"]
    assert movers and all("Seccomp:\t2" in Path(f"/proc/{p}/status").read_text() for p in movers)


@pytest.mark.skipif(not ROOT or not shutil.which("runc"), reason="needs root and runc")
@pytest.mark.parametrize("each_world", ["root"], indirect=True)
def test_a_system_directory_can_be_made_anew_in_a_layer_in_memory(each_world):
    """It takes a real kernel before 6.6, as `make test-guest` may have, for this to be hard."""
    script = "rm -r /usr/share/git-core && mkdir /usr/share/git-core && ls -A /usr/share/git-core"
    assert each_world.sh(script, "--row", "container").stdout == ""


@on_old
def test_an_image_has_its_layer_and_doctor_agrees(each_world):
    options = image(each_world, "sh cat mv")
    each_world.sh("mv /srv/old /srv/tree/moved", *options)
    assert each_world.sh("cat /srv/tree/moved", *options).stdout == "old"
    assert "a session ran: namespaces, seccomp" in each_world.run("doctor").stdout
