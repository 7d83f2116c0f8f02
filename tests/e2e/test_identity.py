"""A workspace is known by what it is, not by its path."""

import json

import pytest
from harness import SOURCE, Session

OTHER = "git init -q project; echo theirs > project/f"


@pytest.fixture
def session(world):
    world.write("f", "before\n")
    world.write("sub/g", "")
    world.git_init()
    world.sh("echo after > f; echo kept > ~/note", "--keep-home")
    return Session(world, "project")


def move(world, to="moved", then="true"):
    world.host(f"mkdir -p $(dirname {to}); mv project {to}; {then}", cwd=world.home)
    return world.home / to


@pytest.mark.parametrize("to", ["moved", "far/away"])
def test_a_renamed_folder_keeps_its_sessions(world, session, to):
    moved = move(world, to)
    assert "+after" in world.run("diff", cwd=moved / "sub").stdout
    world.run("rollback", "0", "--yes", cwd=moved)
    assert (moved / "f").read_text() == "before\n"
    assert not world.workspace.exists()
    done = session.run("resume", "--", "sh", "-c", "pwd; cat ~/note", cwd=moved)
    assert done.stdout == f"{moved}\nkept\n"
    assert world.json("ls", cwd=world.home)[0]["workspace"] == str(moved)


def test_a_renamed_folder_keeps_its_home_rules_and_store(world, session):
    world.run("grants", "add", "example.test", "--always")
    moved = move(world)
    assert world.sh("cat ~/note", cwd=moved).stdout == "kept\n"
    assert "example.test" in world.run("grants", cwd=moved).stdout
    assert len(list((world.state / "stores").iterdir())) == 1
    session.run("rollback", "0", "--yes", cwd=world.home)
    assert (moved / "f").read_text() == "before\n"


@pytest.mark.parametrize("away", ["mv project moved", "rm -rf project"])
def test_another_repository_at_the_old_path_is_refused(world, session, away):
    world.host(f"{away}; {OTHER}", cwd=world.home)
    for command in (["rollback", "0", "--yes"], ["rollback", "project", "0", "--yes"]):
        assert "not the same workspace" in world.run(*command, status=1).stderr
    assert "not the same workspace" in session.run("resume", status=125).stderr
    assert world.host("ls; cat f") == "f\ntheirs\n"
    session.run("rm")
    assert world.json("ls") == []


def test_two_folders_that_had_one_path_share_nothing(world, session):
    moved = move(world, then=OTHER)
    world.sh("test ! -e ~/note && echo x > ~/other", "--keep-home")
    assert world.sh("ls ~ | grep -e note -e other", cwd=moved).stdout == "note\n"
    assert len(list((world.state / "stores").iterdir())) == 2
    session.run("rollback", "0", "--yes", cwd=moved)
    assert ((moved / "f").read_text(), world.read("f")) == ("before\n", "theirs\n")


def test_a_fresh_clone_in_place_of_a_deleted_one_keeps_the_home_and_rules(world, session):
    world.run("grants", "add", "example.test", "--always")
    world.host(f"rm -rf project; {OTHER}", cwd=world.home)
    assert world.sh("cat ~/note").stdout == "kept\n"
    assert "example.test" in world.run("grants").stdout


def test_an_empty_folder_can_be_rolled_back_into_and_is_then_the_workspace(world, session):
    world.host("rm -rf project; mkdir project", cwd=world.home)
    session.run("rollback", "0", "--everything", "--yes")
    assert world.read("f") == "before\n"
    assert session.run("resume", "--", "cat", "f").stdout == "before\n"


def test_only_looking_does_not_make_an_empty_folder_the_workspace(world, session):
    move(world, then="mkdir project")
    session.run("rollback", "0", "--dry-run")
    world.write("f", "theirs\n")
    session.run("rollback", "0", "--yes", status=1)
    assert world.read("f") == "theirs\n"


def test_a_home_that_was_restored_from_a_backup_keeps_its_sessions(world, session):
    world.host("cp -a home backup; rm -rf home; mv backup home", cwd=world.root)
    session.run("rollback", "0", "--everything", "--yes")
    assert world.read("f") == "before\n"


def test_a_stored_folder_entry_of_version_1_is_followed(world, session):
    folders = world.state / "folders"
    identity = json.loads((world.state / "sessions/project/session.json").read_text())["identity"]
    for name, stored in (("entry", identity["workspace"]), ("claim", "old-0123456789abcdef")):
        text = (SOURCE / f"tests/fixtures/folders/{name}-1.json").read_text()
        world.write(folders / f"{stored}.json", text.replace("IDENTITY", identity["workspace"]))
    world.sh("true")
    assert (world.state / "homes/old-0123456789abcdef").is_dir()
