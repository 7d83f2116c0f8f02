"""Full-screen programs look in the pane as they do in tmux."""

import pytest
from comparison import Comparison
from harness import SOURCE

pytestmark = pytest.mark.slow


def test_vim(world):
    world.write("main.c", "/* 日本語 é */\n" + (SOURCE / "tui/main.c").read_text() * 5)
    both = Comparison(world, ["vim", "-u", "DEFAULTS", "-c", "set number hlsearch", "main.c"])
    both.agree("main.c")
    for keys, shown in [
        ("\x06\x05\x05\x19:echo 'paged'\r", "paged"),
        ("/int\r:vsplit\r:echo 'split'\r", "split"),
        (":set termguicolors cursorline\r:colorscheme desert\r:file renamed\r", "renamed"),
        ("ggOnew line 本", "INSERT"),
        ("\x1b[27uV5j", "VISUAL"),
        ("\x1b[27u:qa!\r", "ENDED"),
    ]:
        both.ours.type(keys)
        both.agree(shown)


def test_less(world):
    lines = (f"\x1b[3{n % 8}mline {n}\x1b[m {'日本 wraps ' * (n % 12)}\n" for n in range(300))
    world.write("text", "".join(lines))
    both = Comparison(world, ["less", "-R", "text"])
    both.agree("line 3")
    for keys, shown in [("G", "line 299"), ("kkkkk?line 150\r", "line 150"), ("q", "ENDED")]:
        both.ours.type(keys)
        both.agree(shown)


def test_htop(world):
    both = Comparison(world, ["htop", "--delay", "100"])
    both.agree("Tasks")
    for key, shown in [("F5", "List"), ("F2", "Categories"), ("F10", "Tasks"), ("F1", "CPU usage")]:
        both.ours.keys(key)
        both.agree(shown)


def vttest_pages(world, menu, count):
    both = Comparison(world, ["vttest", "24x80.80"])
    both.agree("Enter choice")
    for page in range(count):
        both.press("\r" if page else menu + "\r")
        yield page, both
    both.press("\r")
    both.agree("Enter choice")


def test_vttest_cursor_movements(world):
    for page, both in vttest_pages(world, "1", 6):
        if page not in (2, 3):
            both.agree()
            continue
        # tmux fails the test of wrapping among controls, so the page's own words are the judge.
        margins = [row[0][0] + row[-1][0] for row in both.pane()[2:20]]
        assert margins == [letter + letter.lower() for letter in "IJKLMNOPQRSTUVWXYZ"]


def test_vttest_screen_features(world):
    for page, both in vttest_pages(world, "2", 15):
        if page in (2, 3, 13):
            # These pages ask for a light background, which tmux ignores.
            assert both.differences()
            for _, _, (text, style), (their_text, their_style) in both.differences():
                assert text == their_text
                assert style.keys() ^ their_style.keys() == {"reverse"}
        elif page == 10:
            # In origin mode, tmux homes the cursor outside a new scroll region.
            above, bottom = ("".join(text for text, _ in row) for row in both.pane()[-2:])
            assert "one above the bottom" in above and "should be at the bottom" in bottom
        else:
            both.agree()
