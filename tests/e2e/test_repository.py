"""Git inside the sandbox, and what it cannot do to git outside."""

import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest
from harness import alive, wait_until
from rows import cases, world_of

COMMIT = "echo x >> a && git add a && git commit -qm inside && git log -1 --format='%an <%ae>'"


@pytest.fixture
def repo(each_world):
    each_world.env.pop("GIT_CONFIG_NOSYSTEM")
    each_world.write("a", "1\n")
    each_world.write("sub/b", "2\n")
    each_world.git_init()
    return each_world


def refused(*scripts):
    return "".join(
        f"if ({s}) 2>/dev/null; then echo 'allowed: '{i}; fi;" for i, s in enumerate(scripts)
    )


def test_no_placeholder_file_is_ever_made(repo):
    look = "ls -A . .git; git status --short"
    repo.host("rm -r .git/hooks")
    before = repo.host(look)
    session = repo.start()
    assert repo.host(look) == session.sh(look).stdout == before
    pid = session.record()["pid"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid))
    assert repo.host(look) == before


def test_commits_work_but_hooks_and_config_are_held(repo):
    repo.host("git config --global github.token canary")
    assert repo.sh(COMMIT).stdout == "Test <test@example.test>\n"
    attempts = refused(
        "echo x > .git/hooks/pre-commit",
        "git config core.pager x",
        "git config github.token | grep canary",
    )
    assert repo.sh(attempts).stdout == ""


def test_identity_follows_includes_and_later_changes(repo):
    repo.write(repo.home / "work.inc", "[user]\nemail = work@example.test\n")
    repo.write(repo.home / ".config/git/ignore", "*.swp\n")
    repo.host("git config --global includeIf.gitdir:~/project/.path work.inc; touch a.swp")
    assert repo.sh("git config user.email; git status --short").stdout == "work@example.test\n"
    repo.write(repo.home / "work.inc", '[user]\nname = "A \\"B\\" #C"\n')
    assert repo.sh("git config user.name").stdout == 'A "B" #C\n'


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        ("gitdir:~/*/.git", True),
        ("gitdir:~/*", False),
        ("gitdir:./project/", True),
        ("gitdir:PROJECT/", False),
        ("gitdir/i:PROJECT/", True),
        ("gitdir:~/link/", True),
        ("onbranch:topic", True),
        ("onbranch:other", False),
        ("hasconfig:remote.*.url:https://mock.test/**", True),
    ],
)
def test_a_conditional_include_applies_as_it_does_outside(repo, condition, applies):
    repo.write(repo.home / "work.inc", "[user]\nemail = work@example.test\n")
    repo.host("ln -s project ~/link; git switch -qc topic; git remote add o https://mock.test/r")
    repo.host(f"git config --global 'includeIf.{condition}.path' work.inc")
    outside = repo.host("cd ~/link && git config user.email")
    assert (outside == "work@example.test\n") == applies
    assert repo.sh("git config user.email", env={"PWD": repo.home / "link"}).stdout == outside


def test_git_is_asked_again_only_when_its_answer_may_differ(repo):
    spy = f'#!/bin/sh\necho >> {repo.home}/asked\nexec /usr/bin/git "$@"\n'
    env = {"PATH": f"{repo.write(repo.home / 'bin/git', spy, 0o755).parent}:{repo.env['PATH']}"}
    repo.write(repo.home / "work.inc", "[user]\nemail = work@example.test\n")
    repo.host("git config --global includeIf.onbranch:topic.path work.inc")
    repo.host("git config core.pager 'touch ~/ran'; git config core.fsmonitor 'touch ~/ran'")

    def asks():
        (repo.home / "asked").unlink(missing_ok=True)
        repo.sh("true", env=env)
        return (repo.home / "asked").exists()

    assert asks()
    wait_until(lambda: not asks(), "the answer to be cached")
    assert not (repo.home / "ran").exists()
    repo.host("git switch -qc topic")
    assert repo.sh("git config user.email").stdout == "work@example.test\n"


def test_signing_settings_come_only_with_an_ssh_agent(world):
    world.env.pop("GIT_CONFIG_NOSYSTEM")
    world.write(world.home / ".ssh/id.pub", "ssh-ed25519 AAAAmadeup me\n")
    config = "[gpg]\nformat = ssh\n[commit]\ngpgsign\n[user]\nsigningkey = ~/.ssh/id\n"
    world.write(world.home / ".gitconfig", config)
    script = "git config --bool commit.gpgsign; git config user.signingkey; true"
    assert world.sh(script).stdout == ""
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(world.home / "agent"))
        agent.listen()
        world.own(world.home / "agent")
        done = world.sh(script, "--ssh-agent", env={"SSH_AUTH_SOCK": world.home / "agent"})
    assert done.stdout == "true\nkey::ssh-ed25519 AAAAmadeup me\n"


def test_push_with_upstream_works_and_leaves_no_lock(repo):
    repo.host("git init -q --bare ~/remote")
    push = "git remote add origin ~/remote && git switch -qc b && git push -qu origin b"
    repo.sh(f"{push} && {COMMIT} && git push -q", "--rw", "~/remote")
    assert repo.host("git config branch.b.remote") == "origin\n"
    assert repo.host("git -C ~/remote log -1 --format=%s b") == "inside\n"
    assert repo.host("find .git -name '*.lock'") == ""


def test_linked_worktree(repo):
    repo.host("git worktree add -q ../tree && git worktree add -q ../third")
    repo.sh("touch ~/shared", "--keep-home")
    tree, common = repo.home / "tree", repo.workspace / ".git"
    assert repo.sh(f"test -e ~/shared && {COMMIT}", "-C", tree).stdout.startswith("Test")
    assert repo.host("git log -1 --format=%s tree") == "inside\n"
    attempts = refused(
        "echo x > .git",
        f"cat {repo.workspace}/a",
        *(f"echo x > {common}/{name}" for name in ("config", "hooks/x", "HEAD", "index")),
        *(f"echo x > {common}/worktrees/{name}" for name in ("tree/commondir", "third/HEAD")),
    )
    assert repo.sh(attempts, "-C", tree).stdout == ""


def test_a_linked_worktree_follows_the_repositorys_hooks_path(repo):
    repo.host("git worktree add -q ../tree; git config core.hooksPath h; mkdir ../tree/h")
    script = "git remote add o ../x && git gc -q && ! echo x >h/pre-commit && ! git config a.b c"
    assert f"{repo.workspace}/.git/config" in repo.sh(script, "-C", "../tree").stderr


def test_the_users_other_worktrees_stay_as_they_are(repo):
    repo.host("git worktree add -q ../early; git worktree add -q ../away; mv ../away ../moved")
    session = repo.start()
    repo.host("git worktree add -q ../late")
    before = repo.host("cd .git/worktrees; cksum */HEAD */index */gitdir")
    attempts = refused(
        *(f"echo x >.git/worktrees/{name}/HEAD" for name in ("early", "late", "away")),
        "rm -r .git/worktrees/late",
        "mv .git/worktrees .git/old",
        "mv .git old",
    )
    assert session.sh(f"{attempts} git worktree prune; git gc -q").stdout == ""
    assert repo.host("cd .git/worktrees; cksum */HEAD */index */gitdir") == before


def test_a_git_directory_that_does_not_point_back_is_not_shown(repo):
    repo.host("git worktree add -q ../tree; mkdir ../plain")
    for target in (".git", ".git/worktrees/tree"):
        repo.write(repo.home / "plain/.git", f"gitdir: {repo.workspace}/{target}\n")
        done = repo.sh(f"! test -e {repo.workspace}/.git", "-C", "../plain")
        assert "does not point back" in done.stderr


def test_subdirectory_sees_the_rest_read_only(repo):
    done = repo.sh(
        "git status --short; cat ../a; echo 3 > b;" + refused("echo x > ../a"), "-C", "sub"
    )
    assert done.stdout == "1\n"
    assert repo.read("sub/b") == "3\n"


def test_a_subdirectory_can_commit(repo):
    repo.host("git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib lib")
    repo.sh("echo 3 > b && git commit -qm inside b", "-C", "sub")
    assert repo.host("git log -1 --format=%s --name-only") == "inside\n\nsub/b\n"
    attempts = refused(
        "git rm -q ../a",
        "echo x > ../.git/hooks/pre-commit",
        "git config core.pager x",
        "echo x > ../.git/modules/lib/HEAD",
    )
    assert repo.sh(attempts, "-C", "sub").stdout == ""
    assert repo.read("a") == "1\n"


@pytest.mark.parametrize("place", ["home/project", "home/src/deep/project", "elsewhere/project"])
def test_a_worktree_beside_the_workspace_is_refused(repo, place):
    repo.host(f"git clone -q . {repo.root}/{place}2")
    done = repo.sh("! git worktree add -q ../sib", "-C", f"{repo.root}/{place}2")
    assert "would never reach you" in done.stderr or "Read-only" in done.stderr
    assert not list(repo.root.rglob("sib/"))


@pytest.mark.parametrize("parent", ["home/src", "home/go/src", "elsewhere"])
def test_the_directory_around_the_workspace_is_read_only(world, parent):
    parent = world.root / parent
    world.write(parent / "project/a", "")
    world.write(parent / "notes", "shown\n")
    world.host(f"mkdir {parent}/given")
    script = "mkdir ../newpkg; cat ../notes; touch b ../given/c ~/.dot"
    flags = ("-C", parent / "project", "--ro", parent / "notes", "--rw", parent / "given")
    done = world.sh(script, *flags)
    assert (done.stdout, "Read-only file system" in done.stderr) == ("shown\n", True)
    assert (parent / "given/c").exists()


def kept_beside(world, workspace, *flags):
    script = "mkdir ../newpkg ../.hidden; echo work >../newpkg/new; mktemp >/dev/null"
    notices = [
        line
        for line in world.sh(script, "-C", workspace, *flags).stderr.split("\n")
        if "beside" in line
    ]
    assert len(notices) == 1 and f"{workspace.parent}/newpkg" in notices[0]
    return (Path(notices[0].split()[-1]) / "new").read_text()


def test_work_beside_a_workspace_in_the_home_is_kept_and_reported(world):
    assert kept_beside(world, world.workspace) == "work\n"
    assert "beside" not in world.run("resume", "--", "cat", "../newpkg/new").stderr


@pytest.mark.parametrize("case", cases(lambda row: row.contains))
def test_work_beside_a_workspace_in_tmp_is_kept_and_reported(program, case):
    row, who = case
    with world_of(program, who) as world, tempfile.TemporaryDirectory(dir="/tmp") as workspace:
        world.own(workspace)
        assert kept_beside(world, Path(workspace), "--row", row.name) == "work\n"


def test_a_repository_of_dotfiles_does_not_expose_the_home(world):
    world.write(world.home / "private", "")
    world.host("git init -q ~")
    world.sh("! test -e ~/private && ! test -e ~/.git")


def test_submodules(repo):
    repo.host(
        "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib x/lib"
    )
    modules = repo.workspace / ".git/modules"
    edit = refused(*(f"echo x > {modules}/x/lib/{name}" for name in ("config", "hooks/x")))
    assert repo.sh(edit).stdout == ""
    assert repo.sh(edit + COMMIT, "-C", "x/lib").stdout == "Test <test@example.test>\n"
