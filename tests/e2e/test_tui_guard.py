"""What the window and the subcommands show of the guard: held writes, masks, reads and authors."""

import re

import pytest
from harness import wait_until
from panes import bar, command, start, wait_bar, wait_file

HOOK = ".git/hooks/pre-commit"
TOKEN = "sk_live_Made0Up1Made0Up1Made0Up1"
LINES = "".join(f"line {n}\n" for n in range(1, 41))


@pytest.fixture(params=[(80, 24), (120, 36)], ids=["80x24", "120x36"])
def size(request):
    return request.param


def red(screen, text):
    """Whether a screen with its styles has the text as an alarm."""
    return re.search(r"\x1b\[48;5;160m(\x1b\[[\d;]+m)*" + re.escape(text), screen)


def hold(world, session, content):
    """Have the agent write a hook, and return the writer and its request."""
    world.write("draft", content)
    writer = session.spawn(f"cp draft {HOOK}")
    return writer, session.wait_pending()[0]


def test_a_short_held_write_shows_in_the_bar_and_is_allowed_there(world, size):
    world.git_init()
    terminal, session = start(world, size=size)
    hold(world, session, "#!/bin/sh\nmake lint\n")
    shown = wait_bar(terminal, "+#!/bin/sh │ +make lint", "pre-commit", "y allow", "n deny")
    assert "always" not in shown
    terminal.prefix("a")
    terminal.wait("cannot be allowed always")
    assert not (world.workspace / HOOK).exists()
    terminal.prefix("y")
    wait_file(world, HOOK, "#!/bin/sh\nmake lint\n")


@pytest.mark.parametrize(
    ("cols", "danger"),
    [(60, "Git could run code")]
    + [(cols, "It could make git run code on your host") for cols in (80, 160)],
)
def test_the_question_for_a_held_write_is_whole_and_names_the_path_once(world, cols, danger):
    world.git_init()
    terminal, session = start(world, size=(cols, 24))
    hold(world, session, "make lint\n")
    shown = wait_bar(terminal, f"Write {HOOK}? {danger}")
    (question,) = [line for line in shown.splitlines() if danger in line]
    assert question.count(HOOK) == 1 and "…" not in question


def test_a_long_held_write_is_allowed_only_once_all_of_it_was_shown(world, size):
    world.git_init()
    terminal, session = start(world, size=size)
    content = LINES + "true" + " " * 300 + "; far right\n" + LINES + "\x1b[2K\rlast\n"
    hold(world, session, content)
    assert "y allow" not in wait_bar(terminal, "i read the change")
    terminal.prefix("y")
    shown = terminal.wait("held write", "+line 1", "read it all")
    terminal.keys("G")
    shown += terminal.wait(r"+\x1b[2K\rlast", "read it all")
    while "read it all" in (before := terminal.screen()):
        terminal.keys("y")
        shown += terminal.wait_screen(lambda screen: screen != before, "the next page")
        assert session.json("pending")
    assert "; far right" in re.sub(r" *│\n│ →", "", shown)
    terminal.keys("y")
    hook = world.workspace / HOOK
    wait_until(lambda: hook.exists() and hook.read_bytes() == content.encode(), "the hook")


def test_the_egress_pane_shows_a_held_write_before_it_allows_it(world):
    world.git_init()
    terminal, session = start(world)
    writer, _ = hold(world, session, LINES)
    wait_bar(terminal, "i read the change")
    terminal.prefix("e")
    terminal.keys("y")
    terminal.wait("held write", "+line 1")
    terminal.keys("n")
    assert writer.wait() != 0 and not (world.workspace / HOOK).exists()


def test_pending_prints_the_change_and_approve_asks_a_person(world):
    world.git_init()
    session = world.start()
    _, request = hold(world, session, "make lint\x1b[2K\n")
    assert "    +make lint\\x1b[2K\n" in session.run("pending").stdout
    for answer, status in ("n", 1), ("y", 0):
        assert not (world.workspace / HOOK).exists()
        terminal = world.tui("approve", session.name, request["id"])
        terminal.wait(r"+make lint\x1b[2K", "Allow this change? [y/N]")
        terminal.type(answer + "\r")
        terminal.wait(f"[exit {status}]")
    wait_file(world, HOOK, "make lint\x1b[2K\n")


def test_a_masked_value_is_listed_and_revealed_after_a_yes(world, size):
    world.write("api/.env", f"PORT=3000\nSTRIPE_KEY={TOKEN}\n")
    terminal, session = start(world, size=size)
    assert TOKEN not in session.sh("cat api/.env").stdout
    terminal.prefix("*")
    assert TOKEN not in terminal.wait(re.compile("masked +STRIPE_KEY +api/.env"), "agent reads")
    terminal.keys("r")
    wait_bar(terminal, "read the real STRIPE_KEY?")
    terminal.keys("n")
    terminal.wait_gone("read the real")
    assert TOKEN not in session.sh("cat api/.env").stdout
    terminal.keys("r", "y")
    screen = terminal.wait(re.compile("!revealed +STRIPE_KEY +api/.env"))
    assert "!revealed STRIPE_KEY" in screen.splitlines()[0] and TOKEN not in screen
    assert TOKEN in session.sh("cat api/.env").stdout


def test_reveal_needs_a_yes_and_a_name_that_means_one_value(world):
    world.write("a/.env", f"STRIPE_KEY={TOKEN}\n")
    world.write("b/.env", f"STRIPE_KEY={TOKEN}b\nOTHER_TOKEN=ghp_{'a1' * 18}\n")
    session = world.start()
    session.sh("cat a/.env b/.env")
    listed = session.run("masks").stdout
    assert re.search("masked +OTHER_TOKEN +b/.env", listed) and TOKEN not in listed
    assert "give an id" in session.run("reveal", "STRIPE_KEY", "--yes", status=1).stderr
    assert "names no masked value" in session.run("reveal", "NONE", "--yes", status=1).stderr
    assert "--yes" in session.run("reveal", "OTHER_TOKEN", status=1).stderr
    assert not any(mask["revealed"] for mask in session.json("masks"))
    session.run("reveal", "OTHER_TOKEN", "--yes")
    [first] = [mask for mask in session.json("masks") if mask["path"] == "a/.env"]
    session.run("reveal", first["id"], "--yes")
    seen = session.sh("cat a/.env b/.env").stdout
    assert f"={TOKEN}\n" in seen and "a1" * 18 in seen and f"{TOKEN}b" not in seen


def test_reads_are_listed_in_the_window_and_after_the_end(world, size):
    world.write("read.txt", "x\n")
    world.write("unread.txt", "x\n")
    terminal, session = start(world, size=size)
    terminal.prefix("f")
    terminal.wait("has read no file")
    session.sh("cat read.txt")
    assert "unread.txt" not in terminal.wait(re.compile(r"\d\d  read.txt"), "1 file")
    session.run("stop")
    assert [file["path"] for file in session.json("reads")["files"]] == ["read.txt"]
    assert " read.txt" in session.run("reads").stdout


def edit_on_both_sides(world, session):
    session.sh("echo agent >>theirs; sed -i 's/^line 3$/agent/' shared; echo agent >clash")
    world.host("echo user >>mine; sed -i 's/^line 33$/user/' shared; echo user >clash")


@pytest.fixture
def files(world):
    for name in "mine", "theirs", "clash":
        world.write(name, "old\n")
    world.write("shared", LINES)


def test_the_pane_says_who_changed_each_file(world, files, size):
    terminal, session = start(world, size=size)
    edit_on_both_sides(world, session)
    rows = ["M mine +you", "M theirs +agent", "M shared +both"]
    terminal.wait(*map(re.compile, rows))
    terminal.prefix("v")
    terminal.keys("w")
    assert "M mine" not in terminal.wait("Only the agent's", "M theirs", "M shared")
    terminal.keys("w")
    assert "M theirs" not in terminal.wait("Only yours", "M mine", "M shared")
    terminal.prefix("q", "y")
    terminal.wait("1 of them by you alone", re.compile(r"M mine .*\(by you\)"))


def test_a_rollback_shows_what_it_keeps_and_a_key_takes_back_everything(world, files, size):
    terminal, session = start(world, size=size)
    edit_on_both_sides(world, session)
    terminal.wait("4 files")
    terminal.prefix("r", "y")
    rows = ["conflict +clash", "merge +shared", "keep +mine", "restore +theirs"]
    terminal.wait("Not rolled back", *map(re.compile, rows))
    assert world.read("theirs") == "old\nagent\n"
    terminal.keys("y")
    terminal.wait("Some files need a look", "Rolled back")
    assert (world.read("theirs"), world.read("mine")) == ("old\n", "old\nuser\n")
    assert world.read("shared") == LINES.replace("line 33\n", "user\n")
    assert world.read("clash") == "user\n"
    terminal.keys("q")
    terminal.wait(re.compile("M shared +you"))
    terminal.prefix("u")
    terminal.wait(re.compile("M shared +both"))
    command(terminal, "rollback 0")
    assert "e my edits too" in bar(terminal.wait(re.compile("keep +mine")))
    terminal.keys("e")
    terminal.wait("your own edits too", re.compile("restore +mine"))
    terminal.keys("y")
    wait_file(world, "mine", "old\n")


def test_the_subcommands_tell_the_two_sides_apart(world, files):
    session = world.start()
    edit_on_both_sides(world, session)
    agents, users = (session.run("diff", "--by", by).stdout for by in ("agent", "user"))
    assert "b/theirs" in agents and "b/mine" not in agents
    assert "b/mine" in users and "b/theirs" not in users
    assert "agent or user" in session.run("diff", "--by", "me", status=2).stderr
    holder = session.spawn("exec 3<>theirs; echo open; exec sleep infinity")
    holder.stdout.readline()
    preview = session.run("rollback", 0, "--dry-run").stdout
    for row in "in use +theirs +! sleep", "conflict +clash +!", "merge +shared", "keep +mine":
        assert re.search(row, preview), preview
    session.run("rollback", 0, "--everything", "--keep-outside", status=2)
    assert "keep " not in session.run("rollback", 0, "--everything", "--dry-run").stdout


def test_a_bare_workspace_is_red_in_the_header_and_the_matrix(world, size):
    terminal, _ = start(world, "--weaken", "workspace", size=size)
    terminal.wait("!weakened workspace")
    assert red(terminal.screen(styles=True).splitlines()[0], "!weakened workspace")
    terminal.prefix("*")
    terminal.wait("the workspace has no guard")
    terminal.prefix("m")
    terminal.wait(re.compile("this session +.*own !bare"), re.compile("confined +own s"))
    assert red(terminal.screen(styles=True), "!bare")


def test_the_summary_names_work_that_was_written_beside_the_workspace(world):
    terminal, session = start(world, size=(200, 36))
    session.sh("mkdir ../sibling; echo work >../sibling/new")
    terminal.prefix("q", "y")
    terminal.wait(f"{world.home}/sibling is outside the workspace, and was kept in")
