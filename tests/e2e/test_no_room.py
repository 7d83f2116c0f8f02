"""A write waits for the user when what it would destroy cannot be saved."""

import pytest
from harness import wait_until
from test_checkpoints import checkpoint, mount, needs_root, preview, roll_back, snapshot  # noqa: F401

pytestmark = needs_root


@pytest.fixture
def cramped(world, mount):  # noqa: F811
    """The sessions' folder has room for a copy of `data` only without `filler`."""
    mount(world.state / "sessions", "6m")
    world.host("mkdir node_modules; head -c 3M /dev/urandom > node_modules/data")
    world.write(world.state / "sessions/.filler", bytes(3 << 20))
    return world


def test_the_write_goes_on_once_there_is_room(cramped):
    before = snapshot(cramped.workspace)
    session = cramped.start()
    agent = session.spawn("rm node_modules/data")
    (request,) = session.wait_pending()
    assert request["kind"] == "space" and "node_modules/data" in request["text"]
    checkpoint(session)
    assert snapshot(cramped.workspace) == before
    (cramped.state / "sessions/.filler").unlink()
    assert agent.wait() == 0
    wait_until(lambda: not session.json("pending"), "the request to be withdrawn")
    roll_back(session)
    assert snapshot(cramped.workspace) == before


def test_the_user_refuses_it_or_lets_it_go_unsaved(cramped):
    before = snapshot(cramped.workspace)
    session = cramped.start()
    agent = session.spawn("echo x > node_modules/data")
    session.run("deny", session.wait_pending()[0]["id"])
    assert agent.wait() != 0 and "No space left" in agent.stderr.read()
    assert snapshot(cramped.workspace) == before
    agent = session.spawn("echo x > node_modules/data")
    session.run("approve", session.wait_pending()[0]["id"], "--once")
    assert agent.wait() == 0
    (conflict,) = preview(session)["conflicts"]
    assert conflict["path"] == "node_modules/data" and "unsaved" in conflict["why"]


def test_a_rollback_fails_the_write_that_waits(cramped):
    before = snapshot(cramped.workspace)
    session = cramped.start()
    agent = session.spawn("touch made; rm node_modules/data")
    session.wait_pending()
    roll_back(session)
    assert agent.wait() != 0 and snapshot(cramped.workspace) == before


def test_headless_it_is_refused_with_the_reason(cramped):
    before = snapshot(cramped.workspace)
    said = cramped.sh("rm node_modules/data", status=1).stderr
    assert "node_modules/data, because it cannot be saved" in said and "No space left" in said
    assert snapshot(cramped.workspace) == before
