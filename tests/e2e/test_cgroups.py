"""Exact limits for an ordinary user, with cgroup v2. `make test-guest` has such a machine."""

import contextlib
import os
from pathlib import Path

import pytest
from harness import Session, wait_until
from rows import ROOT

TOP = Path("/sys/fs/cgroup")
CONTROLLERS = "+cpu +memory +pids"
pytestmark = pytest.mark.skipif(
    not ROOT or not (TOP / "cgroup.procs").exists(), reason="needs root, and cgroup v2 alone"
)


def remove(group):
    for child in filter(Path.is_dir, group.iterdir()):
        remove(child)
    with contextlib.suppress(OSError):
        group.rmdir()
    return not group.exists()


@pytest.fixture
def scope():
    """slice/scope, as systemd would make them."""
    if not {"cpu", "memory", "pids"} <= set((TOP / "cgroup.subtree_control").read_text().split()):
        pytest.skip("the top cgroup gives its children too few controllers")
    made = TOP / f"bg-test-{os.getpid()}.slice/test.scope"
    made.mkdir(parents=True)
    (made.parent / "cgroup.subtree_control").write_text(CONTROLLERS)
    yield made
    wait_until(lambda: remove(made.parent), "the scope to empty")


def run_in(scope, world, *args, status=0):
    """Only root can put a process there, so it waits for that."""
    script = 'read -r _; exec "$@"'
    process = world.spawn(["sh", "-c", script, "sh", world.program, *args])
    callers = scope / "bellglass-callers"
    ((callers if callers.exists() else scope) / "cgroup.procs").write_text(str(process.pid))
    out, errors = process.communicate("\n")
    assert process.returncode == status, out + errors
    return out + errors if status else out.strip()


@pytest.mark.parametrize("delegated", ["scope", "slice"])
@pytest.mark.parametrize(
    ("option", "value", "file", "text"),
    [("--pids", "100", "pids.max", "100"), ("--cpus", "1", "cpu.max", "100000 100000")],
)
def test_one_limit_alone_holds_and_spoils_no_group(  # noqa: PLR0913
    scope, world, delegated, option, value, file, text
):
    world.own(scope if delegated == "scope" else scope.parent)
    name = run_in(scope, world, "--detach", option, value, "--", "sleep", "infinity")
    [group] = scope.parent.glob("**/bellglass-[0-9]*")
    assert (group / file).read_text().strip() == text
    inside = [pid for pid, comm in Session(world, name).processes().items() if comm == "sleep"]
    assert inside and set(inside) <= set(map(int, (group / "cgroup.procs").read_text().split()))
    assert {kind.read_text() for kind in scope.parent.glob("**/cgroup.type")} == {"domain\n"}
    assert run_in(scope, world, "--headless", "--memory", "200M", "--", "echo", "too") == "too"


def test_without_delegation_neither_a_start_nor_doctor_passes(scope, world):
    world.write(world.config / "config", "[limit]\npids = 100\n")
    assert "Delegate=yes" in run_in(scope, world, "--headless", "true", status=125)
    assert "--pids cannot be enforced" in run_in(scope, world, "doctor", status=1)
    assert [path for path in scope.iterdir() if path.is_dir()] == []
