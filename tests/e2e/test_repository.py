"""Git inside the sandbox, and what it cannot do to git outside."""

import os
import signal
import socket

import pytest
from harness import alive, wait_until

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


def test_commits_work_but_hooks_and_config_are_read_only(repo):
    repo.host("git config --global github.token canary")
    assert repo.sh(COMMIT).stdout == "Test <test@example.test>\n"
    attempts = refused(
        "echo x > .git/hooks/pre-commit",
        "git config core.pager x",
        "mv .git/hooks .git/old",
        "mv .git old",
        "git config github.token",
    )
    assert repo.sh(attempts).stdout == ""


def test_identity_follows_includes_and_later_changes(repo):
    repo.write(repo.home / "work.inc", "[user]\nemail = work@example.test\n")
    repo.write(repo.home / ".config/git/ignore", "*.swp\n")
    repo.host("git config --global includeIf.gitdir:~/project/.path work.inc; touch a.swp")
    assert repo.sh("git config user.email; git status --short").stdout == "work@example.test\n"
    repo.write(repo.home / "work.inc", '[user]\nname = "A \\"B\\" #C"\n')
    assert repo.sh("git config user.name").stdout == 'A "B" #C\n'


def test_signing_settings_come_only_with_an_ssh_agent(world):
    world.env.pop("GIT_CONFIG_NOSYSTEM")
    world.write(world.home / ".ssh/id.pub", "ssh-ed25519 AAAAmadeup me\n")
    config = "[gpg]\nformat = ssh\n[commit]\ngpgsign\n[user]\nsigningkey = ~/.ssh/id\n"
    world.write(world.home / ".gitconfig", config)
    script = "git config commit.gpgsign; git config user.signingkey; true"
    assert world.sh(script).stdout == ""
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(world.home / "agent"))
        agent.listen()
        world.own(world.home / "agent")
        done = world.sh(script, "--ssh-agent", env={"SSH_AUTH_SOCK": world.home / "agent"})
    assert done.stdout == "true\nkey::ssh-ed25519 AAAAmadeup me\n"


def test_push_with_upstream_works_and_leaves_no_lock(repo):
    repo.host("git init -q --bare ~/remote && git remote add origin ~/remote")
    repo.sh(f"git switch -qc b; git push -qu origin b; {COMMIT} && git push -q", "--rw", "~/remote")
    assert repo.host("git -C ~/remote log -1 --format=%s b") == "inside\n"
    assert repo.host("find .git -name '*.lock'") == ""


def test_linked_worktree(repo):
    repo.host("git worktree add -q ../tree && git worktree add -q ../third")
    repo.sh("touch ~/shared")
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


def test_a_repository_of_dotfiles_does_not_expose_the_home(world):
    world.write(world.home / "private", "")
    world.host("git init -q ~")
    world.sh("! test -e ~/private && ! test -e ~/.git")


def test_submodules(repo):
    repo.host(
        "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib x/lib"
    )
    modules = repo.workspace / ".git/modules"
    edit = refused(f"echo x > {modules}/x/lib/config")
    assert repo.sh(edit + refused(f"mv {modules}/x {modules}/y")).stdout == ""
    assert repo.sh(edit + COMMIT, "-C", "x/lib").stdout == "Test <test@example.test>\n"
