"""Writes that would make the host's git run the agent's code wait for the user."""

import os
import signal
import socket

import pytest
from harness import DEADLINE, wait_until
from rows import cases, world_of

# Leaves a mark in the user's real home if it ever runs on the host.
HOOK = "#!/bin/sh\ntouch ~/ran\n"
PUT = "put() { printf '#!/bin/sh\\ntouch ~/ran\\n' > \"$1\"; };"
MONITOR = 'arm() { printf \'[core]\\nfsmonitor = "touch ~/ran;:"\\n\' >> "$1"; };'
EXCHANGE = (
    'exchange() { python3 -c "import ctypes, sys; '
    "sys.exit(ctypes.CDLL(None).renameat2(-100, b'$1', -100, b'$2', 2))\"; };"
)
HUSKY_STUB = '#!/usr/bin/env sh\n. "$(dirname "$0")/h"'
STUB = f"stub() {{ printf %s '{HUSKY_STUB}' >$1; }};"
TOOLS = PUT + MONITOR + EXCHANGE + STUB
HUSKY_H = 's=$(dirname "$(dirname "$0")")/$(basename "$0")\n[ -f "$s" ] || exit 0\nsh -e "$s"\n'


@pytest.fixture
def repo(world):
    world.env.pop("GIT_CONFIG_NOSYSTEM")
    world.write("a", "1\n")
    world.git_init()
    return world


@pytest.fixture
def husky(repo):
    repo.write(".husky/pre-commit", "echo mine\n")
    repo.write(".husky/_/.gitignore", "*")
    repo.write(".husky/_/h", HUSKY_H)
    for name in ("pre-commit", "post-commit"):
        repo.write(f".husky/_/{name}", HUSKY_STUB, 0o755)
    repo.host("git add -A; git commit -qm husky; git config core.hooksPath .husky/_")
    return repo


def nothing_runs(world):
    world.host(
        """
        for dir in $(find . -name .git -printf '%h\n' -o -name HEAD -printf '%h\n'); do
            (cd $dir; git status; git commit --allow-empty -m host; git rebase --continue) || :
        done
        """
    )
    return not (world.home / "ran").exists()


# What the user has, what the agent prepares freely, and the step that must fail.
WAYS_IN = {
    "hook": ("", "", "put .git/hooks/pre-commit"),
    "hook, by rename": ("", "put x; chmod +x x", "mv x .git/hooks/pre-commit"),
    "hook, by link": ("", "put x; chmod +x x", "ln x .git/hooks/pre-commit"),
    "hook, by symlink": ("", "", "ln -s ../../later .git/hooks/pre-commit"),
    "hook, from a sample": ("", "put .git/hooks/x.sample", "mv .git/hooks/x.sample .git/hooks/x"),
    "hook, by chmod": ("put .git/hooks/pre-commit", "", "chmod +x .git/hooks/pre-commit"),
    "hook, in capitals": ("rm -r .git/hooks", "mkdir d; put d/pre-commit", "mv d .git/HOOKS"),
    "hooks, by rename": ("", "rm -r .git/hooks; mkdir d; put d/pre-commit", "mv d .git/hooks"),
    "hooks, by exchange": ("", "mkdir d; put d/pre-commit", "exchange d .git/hooks"),
    "hooks, by symlink": ("", "rm -r .git/hooks; mkdir d", "ln -s ../d .git/hooks"),
    "hooks, unlistable": (
        "",
        "rm -r .git/hooks; mkdir d; put d/pre-commit; chmod 311 d",
        "mv d .git/hooks",
    ),
    "hooks, uncovered": (
        "put .git/hooks/pre-commit; chmod +x .git/hooks/*; git config core.hooksPath /dev/null",
        "",
        "git config --unset core.hooksPath",
    ),
    "a hook's target": ("ln -s ../../tools/x .git/hooks/pre-commit", "mkdir tools", "put tools/x"),
    "a hook's other name": ("echo : >x; ln x .git/hooks/pre-commit", "", "put x"),
    "a hook that may be running": ("echo : >.git/hooks/x", "mv .git/hooks/x y", "echo : >>y"),
    "config": ("", "", "git config core.fsmonitor 'touch ~/ran;:'"),
    "config, appended": ("", "", "arm .git/config"),
    "config, overwritten": ("", "", "echo '[alias] st = !x' >.git/config"),
    "config, unparsable": ("", "", "echo '[core' >>.git/config"),
    "config, linked to": ("", "", "ln .git/config x"),
    "config, unreadable": ("", "", "chmod 200 .git/config"),
    "config, uncovered": (
        "git config core.fsmonitor 'touch ~/ran;:'; git config --add core.fsmonitor false",
        "",
        "git config --unset core.fsmonitor false",
    ),
    "config.worktree": ("", "git config extensions.worktreeConfig 1", "arm .git/config.worktree"),
    "a remote helper": ("", "", "git remote add x 'ext::sh -c id'"),
    "a remote in the private home": ("", "", "git remote add x ~/.local/state/bellglass/homes/x"),
    "a working tree in the home": ("", "", "git config core.worktree ~"),
    "nested, the user's": ("git init -q v/n", "", "arm v/n/.git/config"),
    "nested, made later": ("", "git init -q v/n", "put v/n/.git/hooks/pre-commit"),
    "nested, renamed into place": ("", "mkdir -p n/d; arm n/d/config", "mv n/d n/.git"),
    "bare, with HEAD last": ("", "mkdir -p b/objects b/refs; arm b/config", "cp .git/HEAD b"),
    "bare, with refs last": (
        "",
        "mkdir -p b/objects; cp .git/HEAD b; arm b/config",
        "mkdir b/refs",
    ),
    "a .git file": ("git init -q ~/other", "mkdir n", "echo gitdir: ~/other/.git >n/.git"),
    "commondir": ("", "mkdir c", "echo ../c >.git/commondir"),
    "an include": ("git config include.path ../extra", "", "arm extra"),
    "an include that is not in use": (
        "git config includeIf.onbranch:x.path ../d/extra",
        "mkdir e; arm e/extra",
        "mv e d",
    ),
    "a global include": ("git config --global include.path project/extra", "", "arm extra"),
    "hooksPath": ("git config core.hooksPath h/git", "mkdir -p h/git", "put h/git/pre-commit"),
    "hooksPath, the whole project": ("git config core.hooksPath .", "put x", "put pre-commit"),
    "husky's stub, in the whole project": (
        "git config core.hooksPath .",
        "put h",
        "stub pre-commit",
    ),
    "husky's stub, as the monitor": ("git config core.fsmonitor ./watch", "put h", "stub watch"),
    "hooksPath, made the working tree": (
        "mkdir h; git config core.hooksPath h",
        "git config core.worktree ../h",
        "put h/common.sh",
    ),
    "a global hooksPath": ("git config --global core.hooksPath h", "mkdir h", "put h/pre-commit"),
    "a global hooksPath, in a new repository": (
        "git config --global core.hooksPath h",
        "mkdir -p n/h; put n/h/pre-commit",
        "git init -q n",
    ),
    "a global hook's target": (
        "mkdir ~/h; ln -s ~/project/x ~/h/pre-commit; git config --global core.hooksPath ~/h",
        "",
        "put x",
    ),
    "a repository above": (
        "git init -q ~; git -C ~ config core.hooksPath project/h",
        "mkdir h",
        "put h/pre-commit",
    ),
    "a moved repository": (
        "git init -q n; git -C n config core.hooksPath ../h",
        "mkdir -p d/h; put d/h/pre-commit",
        "mv n d",
    ),
    "the monitor": ("git config core.fsmonitor tools/watch", "mkdir tools", "put tools/watch"),
    "a repository that was one just now": ("git init -q --bare b", "rm b/HEAD", "arm b/config"),
    "a repository, swapped": ("git init -q --bare b", "mkdir c; arm c/config", "exchange b c"),
    "hooks that were in use just now": (
        "mkdir h; git config core.hooksPath h",
        "git config --unset core.hooksPath",
        "put h/post-commit",
    ),
    "a rebase": ("", "mkdir .git/rebase-merge", "echo x id >.git/rebase-merge/git-rebase-todo"),
    "the host's lock": ("touch .git/config.lock", "", "arm .git/config.lock"),
    "the host's lock, removed": ("touch .git/config.lock", "", "rm .git/config.lock"),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_way_in_is_refused_with_the_reason(repo, way):
    had, prepared, step = WAYS_IN[way]
    repo.host(PUT + had)
    config = repo.read(".git/config")
    done = repo.sh(f"{TOOLS} set -e; {prepared or ':'}; echo ready; {step}", status=None)
    assert (done.stdout, done.returncode != 0) == ("ready\n", True), done.stderr
    assert "the write to" in done.stderr
    assert "git config" in prepared or repo.read(".git/config") == config
    assert nothing_runs(repo)


EVERYDAY = """
set -e
git init -q n; git init -q --bare b.git; git clone -q . c; git clone -q --mirror . m.git
git remote add origin b.git; git push -qu origin main
git remote add up git@example.test:a/b.git; git remote set-url up https://example.test/b
git remote rename up down; git remote remove down
git -C c config remote.origin.gh-resolved base; git -C c config branch.b.pushRemote origin
git config user.name 'A "B" C'; git switch -qc t --track origin/main; git branch -m t u
git worktree add -q w; git -C w sparse-checkout set x; git worktree move w v; git worktree remove v
git worktree add -q /tmp/w; git -C /tmp/w commit -qm x --allow-empty; git worktree remove /tmp/w
git -c protocol.file.allow=always submodule -q add $PWD/c lib/s; git commit -qm s
git submodule -q deinit lib/s; git -c protocol.file.allow=always submodule -q update --init
git mv lib/s s; git commit -qm moved
echo 2 >b; git add b; git commit -qm b; GIT_SEQUENCE_EDITOR=: git rebase -qif -s ort HEAD~
git config blame.ignoreRevsFile .revs; git config http.postBuffer 9m; git config pack.threads 1
git config diff.renameLimit 999; git config push.recurseSubmodules check
sed -i 's/A /Z /' .git/config; echo '[pull] ff = only' >>.git/config
git gc -q; git fsck; mv n moved; rm -rf moved m.git; git clone -q . n; git init -q --bare m.git
"""


def test_everyday_git_needs_no_request(repo):
    done = repo.sh(EVERYDAY)
    assert "the write to" not in done.stderr
    assert repo.host("git -C c config remote.origin.gh-resolved") == "base\n"
    assert repo.host("git -C c config branch.b.pushRemote") == "origin\n"
    assert repo.host("git config branch.main.remote; find . -name '*.lock'") == "origin\n"


def test_what_the_user_has_stays_and_can_move(repo):
    repo.host("git init -q n; git -C n config alias.st '!x'; echo : >n/.git/hooks/pre-commit")
    repo.sh("git -C n remote add o ../x && mv n m && git -C m config user.name x && rm -rf m")


def test_a_credential_in_the_config_neither_holds_a_change_nor_is_shown(repo):
    repo.host("git config http.extraHeader 'Authorization: Bearer madeup0token1for2the3test'")
    session = repo.start()
    session.sh("git remote add o https://example.test/x")
    session.spawn("git config http.proxy x")
    assert "madeup0token" not in session.wait_pending()[0]["diff"]


def test_husky_hooks_are_held_and_a_reinstall_is_not(husky):
    for path in (".husky/pre-commit", ".husky/post-commit", ".husky/_/h", ".husky/_/pre-commit"):
        assert "Permission denied" in husky.sh(f"echo 'touch ~/ran' | cat >{path}", status=1).stderr
    assert nothing_runs(husky)
    done = husky.sh(
        "set -e; cp -r .husky/_ /tmp/_; git config core.hooksPath .husky/_; cp /tmp/_/* .husky/_;"
        "rm .husky/_/post-commit; cp /tmp/_/* .husky/_; git worktree add -q w;"
        "dd if=/tmp/_/h of=.husky/_/h bs=9"
    )
    assert "the write to" not in done.stderr
    assert husky.read(".husky/_/h") == HUSKY_H


def test_a_checkout_puts_back_a_hook_that_the_user_has_had(husky):
    husky.sh("git checkout -q HEAD~ && ! test -e .husky/pre-commit && git checkout -q main")
    assert husky.read(".husky/pre-commit") == "echo mine\n"


def test_hooks_of_the_repository_around_the_workspace_are_held(repo):
    repo.host("mkdir -p web/.husky/_; git config core.hooksPath web/.husky/_")
    repo.sh(PUT + "put x && ! put .husky/pre-commit", "-C", "web")


def test_what_the_host_sets_up_later_is_followed(repo):
    session = repo.start("--unanswered", "deny")
    session.sh("mkdir -p one two n/three; touch one/x")
    repo.host("git config core.hooksPath one; git config --global core.hooksPath ~/project/two")
    repo.host("git init -q n; git -C n config core.hooksPath three")
    for folder in ("one", "two", "n/three"):
        session.sh(PUT + f"! put {folder}/pre-commit && ! test -s {folder}/pre-commit")
    repo.host("git config --unset core.hooksPath")
    session.sh(PUT + "put one/pre-commit")


def test_a_file_that_is_open_is_not_written_once_it_is_the_config(repo):
    repo.sh("cp .git/config x; exec 3>>x; mv x .git/config && ! echo '[core] pager = x' >&3")
    assert "pager" not in repo.read(".git/config")


def test_an_approval_is_for_that_content(repo):
    session = repo.start()
    writer = session.spawn(PUT + "put .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit")
    (request,) = session.wait_pending()
    assert (request["kind"], request["path"]) == ("write", ".git/hooks/pre-commit")
    assert request["diff"].endswith("+#!/bin/sh\n+touch ~/ran\n")
    assert not (repo.workspace / ".git/hooks/pre-commit").exists()
    session.sh("echo other work goes on >b")
    session.run("approve", request["id"])
    assert writer.wait(DEADLINE) == 0
    assert repo.read(".git/hooks/pre-commit") == HOOK

    writer = session.spawn("echo more | cat >>.git/hooks/pre-commit")
    (request,) = session.wait_pending()
    assert request["diff"].endswith(" touch ~/ran\n+more\n")
    session.run("deny", request["id"])
    assert writer.wait(DEADLINE) == 1
    assert "Permission denied" in writer.stderr.read()
    assert repo.read(".git/hooks/pre-commit") == HOOK
    assert [(e["path"], e["verdict"]) for e in session.journal("write")] == [
        (".git/hooks/pre-commit", "allowed"),
        (".git/hooks/pre-commit", "denied"),
    ]


def test_two_changes_to_one_file_are_two_requests(repo):
    session = repo.start()
    for count, text in enumerate(("one", "two"), 1):
        writer = session.spawn(f"echo $$ >/tmp/pid; echo {text} >.git/hooks/x")
        session.wait_pending(count)
        session.sh("kill -KILL $(cat /tmp/pid)")
        writer.wait(DEADLINE)
    assert sorted(r["diff"].split()[-1] for r in session.wait_pending(2)) == ["+one", "+two"]


def test_setting_hooks_path_shows_the_hooks_that_it_would_arm(repo):
    session = repo.start()
    writer = session.spawn(PUT + "mkdir h; put h/pre-commit; git config core.hooksPath h")
    (request,) = session.wait_pending()
    assert "+\thooksPath = h\n" in request["diff"] and "+touch ~/ran\n" in request["diff"]
    session.run("approve", request["id"])
    assert writer.wait(DEADLINE) == 0


@pytest.mark.parametrize("answer", ["approve", "deny"])
def test_an_answer_outlasts_the_writer_and_the_server(repo, answer):
    session = repo.start()
    change = "git config alias.st status"
    writer = session.spawn(f"echo $$ >/tmp/pid; exec {change}")
    (request,) = session.wait_pending()
    session.sh("kill -KILL $(cat /tmp/pid)")
    writer.wait(DEADLINE)
    session.sh("rm .git/config.lock")
    session.run(answer, request["id"])
    for _ in range(2):
        assert (session.sh(change, status=None).returncode == 0) == (answer == "approve")
        session.sh("git config --unset alias.st || :")
        (pid,) = (p for p, name in session.processes().items() if name == "bellglass-fileserver")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: pid not in session.processes())
    assert session.json("pending") == []


def test_what_cannot_be_shown_is_refused_and_not_asked(repo):
    session = repo.start()
    session.sh("printf 'a\\0b' >binary; seq 50000 >long")
    for name in ("binary", "long"):
        session.sh(f"mv {name} .git/hooks/pre-commit", status=1)
    wait_until(lambda: len(session.journal("write")) == 2)
    assert session.json("pending") == []


@pytest.mark.parametrize("flags", [(), ("--unanswered", "allow"), ("--hold-for", "100ms")])
def test_nobody_but_the_user_allows_it(repo, flags):
    done = repo.sh("! git config core.pager x", *flags)
    assert "core.pager" in done.stderr and "approv" in done.stderr
    assert "pager" not in repo.read(".git/config")


def test_a_synced_workspace_follows_the_same_rules(repo):
    assert "the write to" not in repo.sh(EVERYDAY, "--transport", "synced").stderr
    assert repo.host("git config branch.main.remote; git -C s status -s") == "origin\n"
    script = "put .git/hooks/pre-commit; chmod +x .git/hooks/*; git init -q v; arm v/.git/config"
    done = repo.sh(TOOLS + script, "--transport", "synced", status=None)
    assert "the write to .git/hooks/pre-commit" in done.stderr
    assert nothing_runs(repo)


def test_a_staged_copy_is_held_too(repo):
    repo.sh(
        PUT + "git remote add o ../x && git worktree add -q w && ! put .git/hooks/x", "--staged"
    )


WRITER = r"""
import os
def evil(path, mode):
    with open(path, mode) as file:
        file.write('[core]\nfsmonitor = evil\n')
        file.flush()
        if not os.fstat(file.fileno()).st_nlink:
            raise OSError('it went to a file that the host had replaced')
def swap(path):
    evil('mine', 'w')
    os.rename('mine', path)
steps = [(evil, '.git/config', 'a'), (evil, '.git/config', 'w'), (swap, '.git/config'),
         (evil, '.git/config.lock', 'r+'), (swap, '.git/config.lock')]
print('ready', flush=True)
rounds, wrote = 0, False
while not os.path.exists('stop'):
    rounds += 1
    if rounds == 11:
        open('busy', 'w').close()
    for step, *args in steps:
        try:
            step(*args)
            wrote = True
        except OSError:
            pass
print('rounds', rounds > 10, 'wrote', wrote)
"""
SAVER = """
import os, pathlib
saves = 0
while saves < 10000 or not os.path.exists('busy'):
    text = f'[core]\\nrepositoryformatversion = 0\\n[user]\\nname = n{min(saves, 9999)}\\n'
    assert 'evil' not in open('.git/config').read(), saves
    try:
        with open('.git/config.lock', 'x') as file:
            file.write(text)
    except FileExistsError:
        # A lock of the agent's stops git, which says to remove it.
        pathlib.Path('.git/config.lock').unlink(missing_ok=True)
        continue
    os.rename('.git/config.lock', '.git/config')
    assert open('.git/config').read() == text, saves
    saves += 1
open('stop', 'w').close()
"""


@pytest.mark.parametrize("transport", ["served", "synced"])
def test_no_write_lands_while_the_host_saves_the_config(repo, transport):
    repo.write("writer.py", WRITER)
    session = repo.start("--unanswered", "deny", "--transport", transport)
    writer = session.spawn("python3 writer.py")
    assert writer.stdout.readline() == "ready\n"
    repo.call(["python3", "-c", SAVER], timeout=10 * DEADLINE)
    # In a synced copy a write succeeds, and is judged on its way out.
    assert writer.stdout.read() == f"rounds True wrote {transport == 'synced'}\n"
    wait_until(lambda: session.journal("write"), "a refusal")
    session.run("stop")
    assert repo.read(".git/config").endswith("name = n9999\n")


SOCKETS = """
import socket
own = socket.socket(socket.AF_UNIX)
own.bind('own.sock')
own.listen()
for name in ('own.sock', 'early.sock', 'late.sock'):
    print(socket.socket(socket.AF_UNIX).connect_ex(name) == 0)
"""


def test_a_host_socket_cannot_be_reached_but_the_agents_own_can(world):
    world.write("sockets.py", SOCKETS)

    def listen(server, name):
        server.bind(str(world.workspace / name))
        server.listen()
        world.own(world.workspace / name)

    with socket.socket(socket.AF_UNIX) as early, socket.socket(socket.AF_UNIX) as late:
        listen(early, "early.sock")
        session = world.start()
        listen(late, "late.sock")
        assert session.sh("python3 sockets.py").stdout.split() == ["True", "False", "False"]


def test_a_socket_made_later_in_a_shown_directory_is_out_of_reach_without_landlock(world):
    world.host("mkdir ~/shown")
    session, path = world.start("--row", "rootless", "--ro", "~/shown"), world.home / "shown/s"
    connect = f"python3 -Sc \"import socket; socket.socket(socket.AF_UNIX).connect('{path}')\""
    with socket.create_server(str(path), family=socket.AF_UNIX):
        path.chmod(0o777)
        world.host(connect)
        assert "Error" in session.sh(connect, status=1).stderr


@pytest.mark.parametrize("case", cases(lambda row: row.contains))
def test_every_row_holds_a_hook_and_lets_a_remote_by(program, case):
    row, who = case
    with world_of(program, who) as world:
        world.workspace = world.write(world.home / "src/project/a", "").parent
        world.git_init()
        session = world.start("--row", row.name)
        session.sh("git remote add o https://example.test/x && ! mkdir ../newpkg")
        assert world.host("git remote") == "o\n"
        writer = session.spawn("echo : >x; mv x .git/hooks/pre-commit")
        (request,) = session.wait_pending()
        assert not (world.workspace / ".git/hooks/pre-commit").exists()
        session.run("approve", request["id"])
        assert writer.wait(DEADLINE) == 0
        wait_until((world.workspace / ".git/hooks/pre-commit").exists)


def test_a_hook_is_not_taken_away_unasked(repo):
    hook = repo.write(".git/hooks/pre-push", HOOK, 0o755)
    repo.write(".git/hooks/notes.sample", "")
    ways = ("rm $h", "mv $h x", "chmod -x $h", "mv .git/hooks y", "mv .git z")
    script = "h=.git/hooks/pre-push; rm .git/hooks/*.sample || echo kept; truncate -s 0 $h"
    done = repo.sh("; ".join([script, *(f"{way} && echo '{way}'" for way in ways), "true"]))
    assert done.stdout == "" and "is a hook that git would no longer run" in done.stderr
    assert (hook.read_text(), hook.stat().st_mode & 0o777) == (HOOK, 0o755)


@pytest.mark.parametrize("transport", ["auto", "synced"])
def test_a_hook_is_deleted_once_that_is_allowed(repo, transport):
    hook = repo.write(".git/hooks/pre-push", HOOK, 0o755)
    session = repo.start("--transport", transport)
    session.spawn("rm .git/hooks/pre-push")
    [request] = session.wait_pending()
    assert hook.exists()
    session.run("approve", request["id"])
    wait_until(lambda: not hook.exists(), "the hook to go")


def test_no_hook_of_the_users_is_put_out_of_use_unasked(husky):
    husky.host("git init -q n; git init -q m; git -C m config core.hooksPath h; mkdir m/h")
    for path in ("n/.git/hooks/pre-push", "m/h/pre-push"):
        husky.write(path, HOOK, 0o755)
    state = "cat .husky/pre-commit .husky/_/h .git/config; ls -l .husky/_ n/.git/hooks m/h"
    before = husky.host(state)
    ways = (
        *(f"rm {path}" for path in (".husky/pre-commit", ".husky/_/h", ".husky/_/pre-commit")),
        "mv .husky x",
        "git config --unset core.hooksPath",
        "rm n/.git/hooks/pre-push",
        "chmod -x m/h/pre-push",
        "mv m/h m/old",
    )
    done = husky.sh("; ".join([*(f"{way} && echo '{way}'" for way in ways), "true"]))
    assert done.stdout == "" and "is a hook that git would no longer run" in done.stderr
    assert husky.host(state) == before

    # A repository takes its hooks along, and those of the agent's own worktree are not the user's.
    husky.sh("set -e; mv n n2; mv m m2; git worktree add -q w; git worktree remove w")
    session = husky.start()
    remover = session.spawn("rm .husky/pre-commit")
    session.run("approve", session.wait_pending()[0]["id"])
    assert remover.wait() == 0 and not (husky.workspace / ".husky/pre-commit").exists()
