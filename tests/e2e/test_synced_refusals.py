"""A change that cannot cross from a synced copy takes no other work with it."""

import os
import re
import signal

import pytest
from pods import StandIn
from rows import world_of
from test_checkpoints import mount, needs_root  # noqa: F401
from test_kubernetes import ROW
from test_masks import ENV, TOKEN
from test_masks_git import NEWER, RAW
from test_synced import SYNCED, copies, notices, one_user, syncer


def test_a_repository_that_a_pod_moves_keeps_its_config(world):
    StandIn(world)
    move_repositories(world, *ROW)


@pytest.mark.slow
@pytest.mark.parametrize("case", one_user("qemu-disk"))
def test_a_repository_that_a_machine_moves_keeps_its_config(program, case):
    row, who = case
    with world_of(program, who) as world:
        move_repositories(world, "--row", row.name)


def move_repositories(world, *row):
    world.git_init()
    world.host("git init -q other; git -C other config core.pager mine")
    own, other = world.read(".git/config"), world.read("other/.git/config")
    inode = (world.workspace / "other/.git/HEAD").stat().st_ino
    session = world.start(*row, "--headless")

    def step(script):
        session.sh(script)
        session.run("checkpoint")

    step("mkdir below; mv other below/moved; mkdir other")
    assert world.read("below/moved/.git/config") == other and "denied" not in notices(session)
    assert (world.workspace / "below/moved/.git/HEAD").stat().st_ino == inode
    step("git config core.pager theirs; mv .git away")
    assert world.read("away/config") == own and "denied" in notices(session)
    step("git init -q; rm -r .git; mv away .git")
    assert world.read(".git/config") == own and world.host("git log --format=%s") == "first\n"
    assert world.host("ls -A . other") == ".:\n.git\nbelow\nother\n\nother:\n"


def test_a_file_whose_move_is_refused_stays_though_its_directory_has_gone(world):
    world.write("tools/hook", "#!/bin/sh\n")
    world.git_init()
    session = world.start(*SYNCED, "--headless")
    at_once(session, "mv tools/hook .git/hooks/pre-commit; rmdir tools")
    assert world.read("tools/hook") == "#!/bin/sh\n" == session.sh("cat tools/hook").stdout
    assert not (world.workspace / ".git/hooks/pre-commit").exists()


def at_once(session, script):
    """All that the script does crosses in one pass."""
    agent = session.spawn(f"set -e; echo; read _; {script}; echo done")
    agent.stdout.readline()
    os.kill(pid := syncer(session), signal.SIGSTOP)
    try:
        print(file=agent.stdin, flush=True)
        assert agent.stdout.readline() == "done\n"
    finally:
        os.kill(pid, signal.SIGCONT)
    assert agent.wait() == 0
    session.run("checkpoint")


def test_commits_that_cross_together_are_judged_one_by_one(world):
    world.write(".env", ENV)
    world.git_init()
    world.write(".env", ENV.replace(TOKEN, NEWER))
    session = world.start(*SYNCED, "--headless")
    good = f"{RAW} commit -q --allow-empty -m"
    bad = f"{RAW} commit -qam bad"
    for script, log in [
        (f"{good} a; {good} b", "b a first"),
        (f"{good} c; {bad}", "c b a first"),
        (f"{bad}; {good} d", "c b a first"),
        (f"{good} e --amend; {bad}", "c b a first"),
        (f"{RAW} checkout -qb new; {bad}", "c b a first"),
    ]:
        at_once(session, script)
        assert world.host("git log --format=%s | xargs") == f"{log}\n", script
        assert session.sh("git reset -q; git log --format=%s | xargs").stdout == f"{log}\n"
    assert "a commit would have a placeholder" in notices(session)


@needs_root
@pytest.mark.parametrize("size, floor", [("12M", "8M"), ("200M", "0")])
def test_a_copy_that_does_not_fit_is_refused_before_the_disk_is_full(world, mount, size, floor):  # noqa: F811
    mount(world.state / "sessions", "16m")
    world.write(world.config / "config", f"[limit]\ndisk-floor = {floor}\n")
    world.host(f"mkdir ../data ../small; fallocate -l {size} ../data/a; truncate -s 1G ../small/a")
    said = world.sh("true", *SYNCED, "--ro", "../data", status=125).stderr
    assert re.search(rf"{world.home}/data.* needs \d.* MB, and .* MB .*XDG_STATE_HOME", said), said
    assert not copies(world)
    world.sh("test -f ../small/a", *SYNCED, "--ro", "../small")
