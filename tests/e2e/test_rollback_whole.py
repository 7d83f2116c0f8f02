"""A rollback also brings back what no checkpoint holds: an outer repository, links, attributes."""

import os
import struct

import pytest
from test_checkpoints import checkpoint, preview, roll_back

STATE = "git show-ref --head; git symbolic-ref HEAD; git status --short; git stash list"
TRANSPORTS = pytest.mark.parametrize("transport", ["served", "synced"])


def linked_worktree(world):
    world.write("f", "1\n")
    world.git_init()
    world.host("git branch spare; git worktree add -qb side ../side")
    return world.workspace.parent / "side"


@TRANSPORTS
def test_a_linked_worktrees_repository_goes_back(world, transport):
    side = linked_worktree(world)
    world.host("echo stashed >f; git stash -q; echo added >g; git add g", cwd=side)
    before = world.host(STATE, cwd=side)
    session = world.start("--transport", transport, cwd=side)
    session.sh("echo 2 >f; git commit -qam two")
    middle, second = checkpoint(session), world.host(STATE, cwd=side)
    session.sh("git switch -qc extra; git branch -qD spare; git stash clear")
    after = world.host(STATE, cwd=side)

    planned = preview(session)
    assert f"{world.workspace}/.git/" in [file["path"] for file in planned["files"]]
    notes = "\n".join(planned["notes"])
    assert "branch side moves from" in notes and "branch extra is removed" in notes
    assert "HEAD moves from extra back to side" in notes
    assert world.host(STATE, cwd=side) == after
    for command, expected in [
        (["rollback", middle], second),
        (["undo"], after),
        (["rollback", 0], before),
    ]:
        session.run(*command, "--yes")
        assert world.host(STATE, cwd=side) == session.sh(STATE).stdout == expected
    assert preview(session)["files"] == []
    session.run("stop")
    session.run("undo", "--yes")
    assert world.host(STATE, cwd=side) == after
    roll_back(session, 0, "--keep-git")
    assert world.host("git symbolic-ref --short HEAD; cat f", cwd=side) == "extra\n1\n"
    world.host("git fsck --strict")


def test_the_users_work_in_an_outer_repository_stays(world):
    side = linked_worktree(world)
    start = world.host("git rev-parse side")
    session = world.start(cwd=side)
    session.sh("echo 2 >f; git commit -qam two")
    mine = world.host("git commit -q --allow-empty -m mine; git rev-parse HEAD")
    assert session.json("rollback", 0, "--yes")["conflicts"] == []
    assert world.host("git rev-parse main side") == mine + start

    # Whoever checks out the agent's branch, or commits on it, builds on it.
    session.sh("git switch -qc kept; git commit -q --allow-empty -m kept; git switch -q side")
    kept = world.host("git switch -q kept; git rev-parse HEAD")
    (conflict,) = session.json("rollback", 0, "--yes")["conflicts"]
    assert "you have used git since" in conflict["why"]
    assert world.host("git rev-parse HEAD; git status --short") == kept
    later = checkpoint(session)
    session.sh("echo 3 >f; git commit -qam three")
    on_top = world.host("git commit -q --allow-empty -m top; git rev-parse HEAD", cwd=side)
    roll_back(session, later)
    assert world.host("git rev-parse HEAD; cat f", cwd=side) == on_top + "1\n"


def test_the_index_goes_back_only_with_its_head(world):
    side = linked_worktree(world)
    session = world.start(cwd=side)
    refresh = "touch -d yesterday f; git status"
    session.sh(refresh)
    world.host("echo m >m; git add m; git commit -qm mine", cwd=side)
    before = world.host(STATE, cwd=side)
    session.sh("echo 2 >f; git commit -qam two")
    roll_back(session)
    assert world.host(STATE, cwd=side) == before

    later = checkpoint(session)
    session.sh(f"{refresh}; git tag v1; git branch other")
    world.host("echo s >s; git add s", cwd=side)
    roll_back(session, later)
    assert world.host(STATE, cwd=side) == before + "A  s\n"


def test_a_subdirectorys_repository_goes_back_and_its_config_is_sealed(world):
    token = "ghp_" + "k7Qz" * 9
    world.write("a/f", "1\n")
    world.git_init()
    world.host(f"git remote add origin https://me:{token}@example.test/r")
    before = world.host(f"{STATE}; cat .git/config")
    session = world.start(cwd=world.workspace / "a")
    session.sh("echo 2 >f; git commit -qam two; git config user.name Other; git gc -q")
    roll_back(session)
    assert world.host(f"{STATE}; cat .git/config; git fsck --no-dangling") == before
    assert world.host(f"grep -rl {token} {world.state}/sessions/a/changes", status=1) == ""


def inodes(world, *names):
    return len({(world.workspace / name).stat().st_ino for name in names})


@TRANSPORTS
def test_hard_links_come_back_as_links(world, transport):
    pairs = ["written", "deleted", "replaced", "gone", "both"]
    for name in pairs:
        world.host(f"mkdir -p d; echo {name} >{name}; ln {name} d/{name}")
    world.host("echo same | tee twin1 twin2; echo store >~/store; ln ~/store outside")
    session = world.start("--transport", transport)
    session.sh(
        "echo x | tee -a written outside; rm d/deleted gone d/gone d/both twin1 twin2;"
        "sed -i s/r/R/ replaced; echo x >>both"
    )
    after = world.host("grep -r . . ~/store | sort")
    for _ in range(2):
        report = session.json("rollback", 0, "--yes")
        assert (report["failed"], report["conflicts"]) == (0, [])
        for name in pairs:
            assert world.read(name) == f"{name}\n" and inodes(world, name, f"d/{name}") == 1, name
            assert session.sh(f"cat {name} d/{name}").stdout == f"{name}\n" * 2
        assert world.host("cat ~/store") == "store\n" and inodes(world, "twin1", "twin2") == 2
        assert preview(session)["files"] == []
        session.run("undo", "--yes")
        assert world.host("grep -r . . ~/store | sort") == after


def test_a_link_is_not_made_over_the_users_edit(world):
    world.host("echo old >a; ln a b")
    session = world.start()
    session.sh("rm b")
    world.host("echo new >a")
    roll_back(session)
    assert (world.read("a"), world.read("b")) == ("new\n", "old\n")


def described(path):
    status = path.lstat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, attributes


def test_attributes_and_owners_come_back(each_world):
    world = each_world
    entries = ((1, 6, -1), (2, 4, 4243), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    acl = b"\2\0\0\0" + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    paths = [world.write(name, "1\n") for name in ("d/deleted", "shared", "replaced", "tagged")]
    paths.append(world.workspace / "d")
    try:
        for path in paths:
            os.setxattr(path, "user.tag", b"red")
        os.setxattr(paths[1], "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this filesystem has no extended attributes")
    if world.host("id -u") == "0\n":
        os.chown(paths[0], 4243, 4244)
    before = [described(path) for path in paths]
    session = world.start()
    retag = (
        "import os; os.setxattr('tagged', 'user.new', b'1'); os.removexattr('tagged', 'user.tag')"
    )
    session.sh(f'rm -rf d shared; echo 2 >t; mv t replaced; python3 -c "{retag}"')
    assert session.json("rollback", 0, "--yes")["failed"] == 0
    assert [described(path) for path in paths] == before
    session.run("undo", "--yes")
    assert os.listxattr(paths[3]) == ["user.new"]
