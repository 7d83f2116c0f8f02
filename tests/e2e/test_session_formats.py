"""A session's record and journal, as each released version wrote them."""

import pytest
from harness import SOURCE, Session


def install(world, newer=None):
    """Put the fixture in place, with the version of the file `newer` raised."""
    world.sh("true")  # For its checkpoints, whose format has fixtures of its own.
    files = {}
    for fixture in (SOURCE / "tests/fixtures/session-1").iterdir():
        text = fixture.read_text().replace("/home/user/project", str(world.workspace))
        if fixture.name == newer:
            text = text.replace('"version": 1', '"version": 99').replace(
                '"version":1', '"version":99'
            )
        files[world.write(world.state / "sessions/project" / fixture.name, text)] = text
    return files


def test_version_1_is_listed_read_and_resumed(world):
    install(world)
    session = Session(world, "project")
    assert session.record()["summary"]["hosts"][0]["host"] == "other.test"
    assert [entry["verdict"] for entry in session.journal("net")] == ["denied"]
    assert session.run("resume", "--", "sh", "-c", "echo $MODE").stdout == "demo\n"
    assert [entry["seq"] for entry in session.journal("start")] == [1, 10]


@pytest.mark.parametrize("command", ["resume", "gc"])
def test_the_variables_of_version_1_get_sealed(world, command):
    install(world)
    world.run(command)
    assert "demo" not in (world.state / "sessions/project/session.json").read_text()
    assert world.run("resume", "--", "sh", "-c", "echo $MODE").stdout == "demo\n"


def test_version_2_is_resumed_with_its_key(world):
    world.sh("true")
    fixtures = SOURCE / "tests/fixtures"
    text = (fixtures / "session-2/session.json").read_text().replace("/home/user", str(world.home))
    world.write(world.state / "sessions/project/session.json", text)
    key = (fixtures / "local-key/1.json").read_text()
    world.write(world.home / ".local/share/bellglass/local-key.json", key)
    assert world.run("resume", "--", "sh", "-c", "echo $MODE").stdout == "demo\n"


@pytest.mark.parametrize("newer", ["session.json", "journal.jsonl"])
def test_a_newer_version_is_refused_untouched(world, newer):
    files = install(world, newer)
    assert "upgrade" in world.run("log", "project", status=1).stderr
    assert "upgrade" in world.run("resume", "project", status=125).stderr
    assert ("upgrade" in world.run("ls").stderr) == (newer == "session.json")
    assert {path: path.read_text() for path in files} == files


@pytest.mark.parametrize(
    ("name", "member"), [("session.json", "command"), ("workspace.json", "key")]
)
def test_a_damaged_record_is_named_and_can_be_removed(world, name, member):
    world.sh("true")
    path = world.state / "sessions/project" / name
    path.write_text(path.read_text().replace(f'"{member}"', '"lost"'))
    assert "damaged" in world.run("resume", "project", status=125).stderr
    assert "damaged" in world.run("rollback", "project", "0", "--yes", status=1).stderr
    world.run("rm", "--yes", "project")
    assert world.json("ls") == []
