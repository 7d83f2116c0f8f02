"""A rollback keeps what the user committed in another worktree, however git stores its refs."""

import pytest

COMMIT = "git commit -q --allow-empty -m"
STATE = "git rev-parse HEAD; git reflog side/b; git reflog; git status --short"
FORMATS = ["files", "reftable", "reftable --object-format=sha256"]


def make(world, ref_format):
    if world.call(
        ["git", "init", "-qb", "main", *f"--ref-format={ref_format}".split()], status=None
    ).returncode:
        pytest.skip("git is older than 2.45")
    world.write(world.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.test\n")
    world.host(f"{COMMIT} first; git tag -am first v1; git worktree add -qb side/b ../side")


def start(world):
    session = world.start()
    session.run("checkpoint")
    return session


def roll_back(session, *options):
    return session.run("rollback", "0", "--yes", *options).stdout


def main_state(world):
    return world.host("git show-ref -d --head | grep -v side/b; git reflog main; git reflog")


@pytest.mark.parametrize("ref_format", FORMATS)
@pytest.mark.parametrize("options", [[], ["--everything"]])
@pytest.mark.parametrize("packing", ["true", "git pack-refs --all"])
def test_the_users_commit_stays_and_the_agents_goes(world, ref_format, options, packing):
    make(world, ref_format)
    before = main_state(world)
    session = start(world)
    mine = world.host(f"cd ../side; {COMMIT} mine; {packing}; {STATE}")
    session.sh(f"{COMMIT} agent; git switch -qc extra; git tag -d v1")
    agents = main_state(world)

    report = roll_back(session, *options)
    assert "branch extra is removed" in report
    assert "HEAD moves from extra back to main" in report
    assert (world.host(f"cd ../side; {STATE}"), main_state(world)) == (mine, before)
    session.run("undo", "--yes")
    assert (world.host(f"cd ../side; {STATE}"), main_state(world)) == (mine, agents)
    world.host(f"{COMMIT} later; git gc -q; git fsck --strict")


@pytest.mark.parametrize("ref_format", FORMATS)
@pytest.mark.parametrize("options", [[], ["--everything"]])
def test_the_users_commit_stays_if_it_came_last(world, ref_format, options):
    make(world, ref_format)
    session = start(world)
    session.sh(f"{COMMIT} agent")
    mine = world.host(f"cd ../side; {COMMIT} mine; {STATE}")
    roll_back(session, *options)
    assert world.host(f"cd ../side; {STATE}") == mine
    world.host("git fsck --strict")


def test_a_table_of_many_blocks_is_read_and_written(world):
    make(world, "reftable")
    world.host("seq 3000 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin")
    before = main_state(world)
    session = start(world)
    session.sh("git branch -qD b1 b1500 b999")
    mine = world.host(f"cd ../side; {COMMIT} mine; {STATE}")
    assert "side/b stays" in roll_back(session, "--everything")
    assert (world.host(f"cd ../side; {STATE}"), main_state(world)) == (mine, before)
    for _ in range(2):
        for branch in ("b1", "b1500", "b2999", "b999"):
            assert len(world.host(f"git reflog {branch}").splitlines()) == 1
        world.host("git pack-refs")
    assert len(list((world.workspace / ".git/reftable").glob("*.ref"))) == 1


def test_tables_that_the_agent_destroyed_come_back(world):
    make(world, "reftable")
    before = main_state(world)
    session = start(world)
    session.sh("for t in .git/reftable/*.ref; do echo REFT > $t; done")
    roll_back(session, "--everything")
    assert main_state(world) == before
