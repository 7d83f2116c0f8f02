"""Many sessions use up a user's inotify instances. Further ones, and the board, still work."""

import pytest


def without_inotify(world, limit="instances"):
    """Runs a command in a user namespace of its own, which has that limit at 0."""
    lower = f'echo 0 >/proc/sys/user/max_inotify_{limit}; exec "$@"'
    same_ids = ["unshare", f"--map-user={world.uid}", f"--map-group={world.gid}"]
    return ["unshare", "-Ur", "sh", "-ec", lower, "sh", *same_ids]


@pytest.mark.parametrize("transport", ["served", "synced"])
def test_the_agent_sees_a_rollback_at_once(world, transport):
    world.host("mkdir d; echo old >d/changed; echo old >d/removed")
    start = [world.program, "--detach", "--transport", transport, "sleep", "infinity"]
    world.call([*without_inotify(world), *start])
    [session] = world.sessions()
    look = "ls d; cat d/changed d/made d/removed 2>/dev/null; true"
    session.sh("echo newer >d/changed; echo new >d/made; rm d/removed")
    changed = session.sh(look).stdout
    session.run("rollback", 0, "--yes")
    assert session.sh(look).stdout == "changed\nremoved\nold\nold\n"
    session.run("undo", "--yes")
    assert session.sh(look).stdout == changed == "changed\nmade\nnewer\nnew\n"
    assert "inotify" in str(session.journal("notice"))


def test_the_board_follows_sessions(world):
    terminal = world.terminal([*without_inotify(world), world.program, "board"])
    terminal.wait("No sessions yet")
    world.start("--name", "later")
    terminal.wait("later")
