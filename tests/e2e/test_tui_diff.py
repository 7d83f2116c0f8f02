"""How a diff reads in the window: folding, flags, wrapping, two sides and syntax colours."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import alive, descendants, wait_until
from panes import enter, start

SIZES = [(80, 24), (200, 50)]
WORDS = [f"w{n:03}" for n in range(70)]
CODE = 'def f():\n    """\n' + "    if text\n" * 70 + '    """\n    return 42\n'
KEYWORD, STRING = "38;5;219m", "38;5;222m"


def highlighter(terminal):
    for pid in descendants(int(terminal.tmux("display", "-p", "#{pane_pid}"))):
        if alive(pid) and Path(f"/proc/{pid}/comm").read_text().startswith("bellglass-high"):
            return pid
    return None


def wait_styled(terminal, pattern):
    wait_until(
        lambda: re.search(pattern, terminal.screen(styles=True)),
        lambda: f"{pattern} on\n{terminal.screen(styles=True)!r}",
    )


@pytest.mark.parametrize("size", SIZES)
def test_build_output_folds_flags_come_first_and_a_long_line_is_read_whole(world, size):
    def has_both_sides(screen):
        return all(screen.count(word) == 2 for word in WORDS if word != "w060")

    world.write(".gitignore", "dist/\n*.log\n")
    world.write("a.txt", " ".join(WORDS) + "\n")
    world.write("requirements.txt", "")
    world.git_init()
    terminal, session = start(world, size=size)
    session.sh("echo leftpad > requirements.txt")
    terminal.wait("+leftpad")
    session.sh("sed -i s/w060/other/ a.txt")
    terminal.wait("─ a.txt")
    session.sh("mkdir dist; cd dist; seq 30 | xargs touch; echo built > ../test.log")
    screen = terminal.wait("+ 31 ignored", "─ a.txt")
    assert "dist/" not in screen and "test.log" not in screen

    terminal.prefix("v")
    screen = terminal.wait("2 files +2 -1", "! new dep", "other")
    assert screen.index("requirements.txt") < screen.index("M a.txt") < screen.index("31 ignored")
    terminal.wait_screen(has_both_sides, "each word twice")
    wait_styled(terminal, "48;5;124mw060(?s:.*)48;5;28mother")
    terminal.keys("s")
    terminal.wait(re.compile(r"1 -w000 .* │ 1 \+w000"), re.compile("→.*w060.* │ .*other"))
    terminal.wait_screen(has_both_sides, "each word twice")

    terminal.keys("G", "Enter")
    terminal.wait("- 31 ignored", "A dist/1")
    terminal.keys("G")
    terminal.wait("+built", *(["! 1 flagged, above"] if size[1] < 30 else []))
    terminal.keys("g", "Down", "Down", "Enter")
    assert "dist/" not in terminal.wait("+ 31 ignored")


def test_code_is_coloured_by_a_jailed_helper_that_no_key_waits_for(each_world):
    world = each_world
    terminal, _ = start(world)
    assert not highlighter(terminal)
    world.write("a.py", CODE)
    wait_styled(terminal, KEYWORD + "def")
    pid = highlighter(terminal)
    status = Path(f"/proc/{pid}/status").read_text()
    assert "Seccomp:\t2" in status and "Uid:\t0\t" not in status
    if os.getuid() == 0:
        held = [os.readlink(fd).split(":")[0] for fd in Path(f"/proc/{pid}/fd").iterdir()]
        assert set(held) <= {"/dev/null", "socket", "anon_inode"}
    terminal.prefix("v")
    terminal.keys("Enter", "G")
    wait_styled(terminal, STRING + " +if text(?s:.*)" + KEYWORD + "return")
    terminal.keys("q", "q")

    os.kill(pid, signal.SIGSTOP)
    world.write("b.c", "int plain;\n")
    terminal.wait("A b.c", "ready>")
    enter(terminal, "echo alive$((1+1))")
    terminal.wait("alive2")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid))
    world.write("c.rs", "// é <&>\r\nfn main() {}\n")
    wait_styled(terminal, KEYWORD + "fn")


def test_no_color_marks_words_without_colours_or_the_helper(world):
    world.write("a.py", "return one + two\n")
    terminal, _ = start(world, size=SIZES[0], env={"NO_COLOR": "1"})
    world.write("a.py", "return one + six\n")
    wait_styled(terminal, r"\[4msix")
    assert not re.search(r"\[[\d;]*(38;5|48;5|3[0-7]m|4[0-7]m)", terminal.screen(styles=True))
    assert not highlighter(terminal)


def test_the_end_of_a_huge_diff_and_of_a_huge_line_can_be_found(world):
    terminal, _ = start(world, size=SIZES[0])
    text = "".join(f"{n}\n" for n in range(1, 100_001)) + "x" * 500_000 + " the end\n"
    world.write(world.root / "big", text).rename(world.workspace / "big")
    terminal.prefix("v")
    terminal.wait("+1,100001 @@", re.compile(r"↓107\d{3}"))
    terminal.keys("/")
    enter(terminal, "99999")
    terminal.wait("99999 +99999")
    terminal.keys("G")
    terminal.wait("the end")
