"""The review loop in the window: comments, reviewed files and bases."""

import re

import pytest
from harness import wait_until
from panes import enter, start, wait_bar, wait_file

LINES = "".join(f"line {n}\n" for n in range(1, 41))
each_size = pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=["80x24", "200x50"])


def under(above, below):
    return re.compile(rf"{re.escape(above)} .*\n.*│ {re.escape(below)}")


@each_size
def test_comments_are_written_shown_changed_and_sent(world, size):
    world.write("a.txt", LINES)
    terminal, session = start(world, size=size)
    enter(terminal, "sed -i 's/^line 3$/three/; s/^line 33$/junk/' a.txt; cat > /tmp/heard")
    terminal.wait("+three")
    terminal.prefix("v")
    terminal.keys("m")
    wait_bar(terminal, "no comments")
    terminal.keys("Enter", "g", "j", "j", "j", "c")
    enter(terminal, "why drop this?")
    terminal.wait(under("-line 3", "why drop this?"))
    terminal.keys("j", "j", "c")
    wait_bar(terminal, "Comment on line 3:")
    session.sh("sed -i '1i top' a.txt")
    enter(terminal, "use a digit")
    terminal.wait("+top", under("+three", "use a digit"), "2 comments to send")

    terminal.keys("g", "C")
    enter(terminal, "all of it")
    terminal.wait("(lines 1-4) all of it")
    terminal.keys("G", "r", "y")
    terminal.wait("3 comments and 1 revert to send")
    terminal.wait_gone("+junk")
    assert session.sh("cat /tmp/heard").stdout == ""

    terminal.keys("L")
    terminal.wait("a.txt:4  use a digit", "a.txt:34  (reverted)", "> -line 3")
    terminal.keys("x", "y")
    terminal.wait_gone("why drop")
    terminal.keys("g", "c")
    enter(terminal, ", please")
    terminal.wait("use a digit, please")
    terminal.prefix("d")
    terminal.wait("[exit 0]")

    terminal = world.tui("attach", session.name, size=size)
    terminal.wait("2 comments and 1 revert")
    terminal.prefix("v")
    terminal.wait(under("+three", "use a digit, please"))
    terminal.keys("m")
    wait_bar(terminal, "Send 2 comments and 1 revert to the agent?")
    terminal.keys("y")
    wait_bar(terminal, "Sent 2 comments")
    terminal.wait_gone("use a digit")
    message = wait_until(lambda: "junk" in (t := session.sh("cat /tmp/heard").stdout) and t, "it")
    assert "| a.txt:4\n| > three\n| use a digit, please\n" in message
    assert "| > +top\n| >  line 1\n| >  line 2\n| > -line 3\n| > +three\n| all of it\n" in message
    assert "I reverted this change; leave it out)\n| > -line 33\n| > +junk\n" in message


@each_size
def test_files_stay_until_they_are_reviewed_and_each_base_is_one_key(world, size):
    world.write("f1", LINES)
    world.git_init()
    world.host("git checkout -qb work; echo x > committed; git add .; git commit -qm second")
    world.write("dirty", "from before the session\n")
    terminal, session = start(world, size=size)
    enter(terminal, "for n in 1 2 3 4 5 6; do echo first >> f$n; done")
    terminal.wait("A f6" if size[0] > 80 else "+first")
    enter(terminal, "echo a follow-up")
    wait_until(lambda: len(session.json("checkpoints")) > 2, "the follow-up's checkpoint")
    terminal.prefix("v")
    terminal.wait("not yet reviewed", "6 files +6", "i git add hunk", "5 merge base")
    terminal.keys("g", "Space", "Space")
    assert "f1" not in terminal.wait("4 files +4", "2 files reviewed").split("\n", 1)[1]

    session.sh("sed -i 's/^line 3$/three/' f1")
    terminal.wait("M f1")
    terminal.keys("g")
    assert "+first" not in terminal.wait("+three", "since you reviewed")
    terminal.prefix("r")
    terminal.wait("Rolling back to checkpoint 2")
    terminal.keys("n", "2")
    terminal.wait("since your last prompt", "1 file +1 -1")
    terminal.keys("4")
    assert "A committed" not in terminal.wait("since HEAD", "A dirty")
    terminal.keys("R")
    wait_bar(terminal, "not to a commit")
    terminal.keys("5")
    terminal.wait("A committed", "A dirty")
    terminal.keys("3")
    terminal.wait("since the start", "6 files", "✓ f2")
    terminal.keys("g", "j", "Space")
    terminal.wait("A f2")
    terminal.keys("1")
    terminal.wait("not yet reviewed", "1 file reviewed")
    terminal.keys("g", "R", "y")
    wait_file(world, "f1", LINES + "first\n")
