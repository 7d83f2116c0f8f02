"""The two promises: programs written for the first release work, and its data opens."""

import json
import shutil

import pytest
import release
from harness import Session
from release import KEY, RECORD


@pytest.mark.skipif(not shutil.which("runc"), reason="one of the commands needs runc")
def test_each_command_of_its_manual_ends_as_it_did(world, serve):
    assert release.run_commands(world, serve(tls=False)) == (RECORD / "commands").read_text()
    assert "hello from mock.test" in world.read("work.patch")
    assert "in the image" in world.read("notes") and KEY not in world.read("notes")


def test_every_name_and_member_that_the_release_had_is_still_there(world, serve):
    today = release.names(world) | release.follow_the_manual(world, serve())
    assert sorted(set((RECORD / "interface").read_text().splitlines()) - today) == []


def test_a_home_that_the_release_wrote_opens_whole(program, serve, ca):
    server = serve()
    with release.placed_world(program) as world:
        world.call(["tar", "-xzpf-", "-C", world.root], input=(RECORD / "home.tar.gz").read_bytes())
        shutil.copy(ca.path, world.root)  # The session's options name it.
        first = Session(world, "first")
        wanted = json.loads((RECORD / "read-back.json").read_text())
        assert json.loads(json.dumps(release.read_back(world))) == wanted
        assert "trusted.example.org" in world.run("config").stdout

        first.run("rollback", 0, "--yes", "--everything")
        assert world.read("notes") == "first\n" and KEY in world.read(".env")
        first.run("rollback", 1, "--yes", "--everything")
        assert world.read("link") == "first\nsecond\n"
        assert (world.workspace / "own").stat().st_mode & 0o777 == 0o600
        world.run("apply", "second", "--yes")
        assert world.read("draft") == "staged\n"

        # The options, the profile, the home, the vault and the "always" answers, all at once.
        script = (
            "echo $GIVEN $TOOL $RUST_LOG $(cat ~/.mytool/memo); "
            f'curl -fsS -H "Authorization: Bearer $TOKEN" {server.url}'
        )
        shown = world.run(
            "resume", "first", "--headless", *server.options, "--", "sh", "-c", script
        )
        assert shown.stdout == "yes on debug kept\nhello from mock.test\n"
        assert server.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
        world.run("gc")
        assert first.run("diff", 0, 1).stdout == wanted["patches"][0]
