"""What the sandbox hides or refuses is named, and a path is granted while the session runs."""

import signal
import socket

import pytest
from harness import wait_until
from panes import enter, start, wait_bar
from rows import ROOT, only, world_of

LIVE = only("confined", "rootless", "container")
SUSPEND = """import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
print("asleep"); os.kill(0, signal.%s); signal.sigwait([signal.SIGCONT]); print("awake")
sys.stdin.readline()"""


@pytest.fixture
def on(request, program):
    row, who = request.param
    with world_of(program, who) as world:
        world.row = ("--row", row.name)
        yield world


def asked(session):
    return [request["subject"] for request in session.json("pending")]


def test_one_key_shows_a_hidden_path_and_always_remembers_it(world):
    notes = world.write(world.home / "notes/plan.txt", "the plan\n")
    terminal, session = start(world, size=(160, 36))
    enter(terminal, "cat ~/notes/plan.txt")
    assert "once" not in wait_bar(terminal, f"cannot see {notes}; show it read-only?", "a always")
    terminal.prefix("a")
    wait_until(lambda: session.journal("show"), "the mount")
    enter(terminal, "cat ~/notes/plan.txt; echo x >> ~/notes/plan.txt")
    terminal.wait("the plan", "Read-only file system", "start with --rw")
    assert world.sh("cat ~/notes/plan.txt").stdout == "the plan\n"
    session.run("grants revoke", "a1")
    terminal.wait("stays in sight")
    assert f"--ro {notes}" in world.sh("cat ~/notes/plan.txt", status=1).stderr


@pytest.mark.parametrize("on", LIVE, indirect=True)
def test_a_path_is_shown_live_wherever_it_lies_but_not_what_is_hidden_in_it(on):
    on.workspace = on.write(on.home / "src/app/file", "").parent
    places = [on.home / "src/lib", on.home / "notes", on.root / "data"]
    for place in places:
        on.write(place / "file", "seen\n", 0o600)
    on.write(places[0] / "private/file", "unseen\n")
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(places[0] / "socket"))
        session = on.start(*on.row, "--hide", places[0] / "private")
        for place in [*places, "/srv"]:
            session.sh(f"test ! -e {place}")
            session.run("show", place)
    files = " ".join(f"{place}/file" for place in places)
    assert session.sh(f"cat {files}; test -d /srv").stdout == "seen\n" * 3
    session.sh("cd ../lib; test ! -S socket && test ! -e private/file && ! touch new ../new")
    assert asked(session) == []


def test_a_path_is_shown_live_to_a_sandbox_that_nests(world):
    world.write(world.home / "notes", "seen\n")
    session = world.start("--weaken", "nesting")
    session.run("show", "../notes")
    assert session.sh("cat ~/notes").stdout == "seen\n"


def test_the_headless_summary_names_what_commands_wanted_and_nothing_else(world):
    for name in ("lib/.git/HEAD", "lib/a.h", "lib/b.h", "probed", "my notes", ".aws/config", "out"):
        world.write(world.home / name, "x\n")
    said = world.sh(
        """cat ../lib/a.h ../lib/b.h "$HOME/my notes" ~/.aws/config ~/nowhere /etc/hostname
        [ -f ~/probed ] && . ~/probed; echo mine > ~/out; dmesg; true"""
    ).stderr
    home = world.home
    assert f"unless you start with --ro PATH: {home}/lib, {home}/my notes\n" in said
    assert f"--ro '{home}/my notes' would " in said
    assert f"hidden, and may hold credentials: {home}/.aws/config\n" in said
    assert f"--ro {home}/.aws" not in said
    assert "dmesg was refused the system call syslog; --row" in said
    assert "system calls refused: syslog\n" in said


def test_a_path_on_another_machine_is_not_taken_for_one_here(world):
    for name in "far", "listed", "mounted", "settings", "after":
        world.write(world.home / name, "x\n")
    world.write("ssh", "#!/bin/sh\n", 0o755)
    world.git_init()
    home = world.home
    script = f"""PATH=$PWD:$PATH; git push host:{home}/far main
        /bin/echo me@[::1]:{home}/far --to=host:~/far host:'{home}/far' $PATH:{home}/listed
        ssh host 'true; cat {home}/far'; /bin/echo /x:{home}/mounted; cat ~/after
        ssh -F {home}/settings host"""
    listed = world.sh(script).stderr.partition("--ro PATH: ")[2].splitlines()[0].split(", ")
    assert set(listed) == {f"{home}/{name}" for name in ("listed", "mounted", "settings", "after")}


def test_credentials_links_and_our_own_files_are_never_offered(world):
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjEAAAAA\n"
    world.write(world.home / "deploy", key + "-----END OPENSSH PRIVATE KEY-----\n")
    for name in (".ssh/id_ed25519", "other/.env", "diary", "hidden/file", "last"):
        world.write(world.home / name, "TOKEN=xxxxxxxx\n")
    session = world.start("--hide", world.home / "hidden")
    (world.workspace / "link").symlink_to("../diary")
    (next(world.state.glob("homes/*")) / "mine").symlink_to(world.home / "last")
    refused = {
        world.home / ".ssh": "credentials",
        world.home / "deploy": "credentials",
        world.home / "other/.env": "credentials",
        world.home / "hidden/file": "withheld",
        world.home: "narrower",
        world.state: "own files",
        world.workspace / "link": "an agent could have changed",
    }
    for path, why in refused.items():
        assert why in session.run("show", path, status=1).stderr
    session.sh(f"cat {' '.join(map(str, refused))} ~/mine; ls ~/other", status=None)
    (request,) = session.wait_pending()
    assert request["subject"] == str(world.home / "other")
    assert "taken back" in session.run("approve", request["id"], "--once", status=1).stderr
    session.run("deny", request["id"])
    session.sh("test ! -e ~/other")
    session.run("approve", request["id"])
    session.sh("grep -v =xxxxxxxx ~/other/.env")


def test_credentials_are_known_where_their_usual_place_links_to(world):
    world.write(world.home / "dotfiles/aws/config", "x\n")
    world.write(world.home / "dotfiles/vimrc", "seen\n")
    (world.home / ".aws").symlink_to("dotfiles/aws")
    session = world.start()
    for name in (".aws", ".aws/config", "dotfiles/aws/config", "dotfiles"):
        assert "credentials" in session.run("show", world.home / name, status=1).stderr
    session.run("show", world.home / "dotfiles/vimrc")
    assert session.sh("cat ~/dotfiles/vimrc").stdout == "seen\n"


def test_the_vaults_passphrase_stays_hidden_in_a_path_that_is_shown_live(world):
    phrase = world.write(world.home / "notes/phrase", "open sesame\n", 0o600)
    world.write(world.home / "notes/plan", "seen\n")
    (world.home / "alias").symlink_to("notes")
    world.env["BELLGLASS_PASSPHRASE_FILE"] = str(phrase)
    session = world.start()
    session.run("show", world.home / "alias", "--always")
    for place in session, world:
        assert place.sh("cat ~/notes/* ~/alias/*").stdout == "seen\n" * 2


@pytest.mark.skipif(not ROOT, reason="needs root, to mount")
def test_a_mount_that_hangs_is_named_and_not_looked_at(program):
    """Nothing reads the FUSE device, so each look at the mount would wait for ever."""
    script = """exec 9<>/dev/fuse
        mount -nci -t fuse.sshfs -o fd=9,rootmode=40000,user_id=0,group_id=0 x ~/far/nas &&
        "$0" --headless -- sh -c 'cat ~/link/file; ls ~/far; true' 9<&-"""
    with world_of(program, "root") as world:
        (world.home / "far/nas").mkdir(parents=True)
        (world.home / "link").symlink_to("far/nas")
        said = world.call(["unshare", "-m", "sh", "-c", script, program]).stderr
        assert f"{world.home}/link/file, which is on a network or FUSE mount" in said
        assert f"--ro {world.home}/far would" in said


@pytest.mark.parametrize("on", only("confined", "gvisor")[1::2], indirect=True)
def test_an_error_on_the_screen_names_a_path_that_no_command_did(on):
    data = on.write(on.home / "data.csv", "1\n")
    on.write("load", f"read line < {data}\n")
    terminal, session = start(on, *on.row, size=(160, 36))
    enter(terminal, ". ./load")
    wait_bar(terminal, f"cannot see {data}")
    terminal.prefix("y")
    wait_until(lambda: session.journal("show"), "the path to be shown")
    assert session.sh("cat ~/data.csv; ! echo 2 >~/data.csv").stdout == "1\n"


MACHINE = [
    pytest.param(*case.values, id=case.id, marks=[*case.marks, pytest.mark.slow])
    for case in only("qemu-virtiofs")
]


@pytest.mark.parametrize("on", [*only("gvisor"), *MACHINE], indirect=True)
def test_another_kernel_is_shown_a_path_at_once(on):
    places = (on.home / "notes", on.root / "far")
    for notes in places:
        on.write(notes / "open", "readable\n")
        on.write(notes / "private/note", "hidden words\n")
    single = on.write(on.root / "single", "one\n")
    session = on.start(*on.row, *(f"--hide={notes}/private" for notes in places), timeout=300)
    for notes in places:
        session.sh(f"cat {notes}/open", status=1)
        session.run("show", notes)
        script = f"""umount -l {notes}/private; mount -o remount,bind,rw {notes}
            cat {notes}/open {notes}/private/note; touch {notes}/new"""
        assert session.sh(script, status=1).stdout == "readable\n"
        assert not (notes / "new").exists()
    session.run("show", single)
    on.write(places[1] / "later", "later\n")
    look = f"cat {single} {places[1]}/later"
    assert session.sh(look).stdout == "one\nlater\n"
    if "gvisor" in on.row:
        session.sh("! touch /run/bellglass/shown/x && echo memory >/tmp/kept")
        session.run("hibernate")
        assert session.sh(f"{look} /tmp/kept").stdout == "one\nlater\nmemory\n"


@pytest.mark.parametrize("on", LIVE, indirect=True)
def test_directories_can_be_setgid_and_files_cannot_and_lscpu_works(on):
    script = """git init -q --shared . && git -c user.name=a -c user.email=a@b.test commit -qm a \
        --allow-empty && mkdir -p a/b && chmod -R g+s a && cp -a a c && cp -a a ~/d &&
        python3 -Sc 'import shutil; shutil.copytree("a", "/tmp/e")' &&
        stat -c %A .git/refs c/b ~/d/b /tmp/e/b | cut -c7
        touch f ~/f; ln -s f link; for f in f ~/f link; do chmod g+s $f || echo refused; done
        git config core.sharedRepository 0666 || echo refused
        lscpu -p=cpu"""
    done = on.sh(script, *on.row)
    assert done.stdout == "s\n" * 4 + "refused\n" * 4 + on.host("lscpu -p=cpu"), done.stderr
    assert "no file can be setuid or setgid" in done.stderr
    assert not (on.workspace / "f").stat().st_mode & 0o6000


@pytest.mark.parametrize("how", ["SIGTSTP", "SIGSTOP"])
@pytest.mark.parametrize("on", only("confined", "gvisor")[1::2], indirect=True)
def test_a_suspended_agent_says_so_and_a_key_resumes_it(on, how):
    terminal = on.tui(*on.row, "--", "python3", "-Sc", SUSPEND % how)
    assert "awake\n" not in terminal.wait("the agent is suspended; resume it?")
    terminal.prefix("y")
    terminal.wait("│awake")
    terminal.keys("C-z")
    terminal.wait("the agent is suspended; resume it?")


def test_a_headless_command_that_stops_says_so_and_is_continued(world):
    client = world.spawn([world.program, "--headless", "--", "sh", "-c", "kill -STOP $$; echo on"])
    assert "a signal has stopped the command" in client.stderr.readline()
    client.send_signal(signal.SIGCONT)
    assert client.stdout.read() == "on\n"
