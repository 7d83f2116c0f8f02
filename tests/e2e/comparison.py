"""Runs a program in bellglass, replays its output in tmux, and compares the two cell by cell."""

import ctypes
import locale
import re
import shlex
import time

from harness import wait_until

COLUMNS, ROWS = 80, 24
TOP, LEFT = 2, 1
WINDOW = (COLUMNS + 2, ROWS + 5)
SWITCHES = {1: "bold", 2: "faint", 3: "italic", 5: "blink", 7: "reverse", 8: "hidden", 9: "struck"}
SEEN_ON_A_SPACE = ("bg", "reverse", "underline", "struck")
wcwidth = ctypes.CDLL(None).wcwidth
# What tmux captures for the VT100's line drawing.
LINES = str.maketrans("`afgjklmnopqrstuvwxyz{|}~", "◆▒°±┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")


def apply_sgr(style, parameters):
    words = iter(parameters.split(";"))
    for word in words:
        code = int(word.partition(":")[0] or 0)
        if code in (38, 48, 58):
            values = [next(words) for _ in range(1 if next(words) == "5" else 3)]
            style[{38: "fg", 48: "bg", 58: "line"}[code]] = ",".join(values)
        elif code in (39, 49):
            style.pop("fg" if code == 39 else "bg", None)
        elif code // 10 in (3, 4, 9, 10):
            style["fg" if code // 10 in (3, 9) else "bg"] = str(code % 10 + 8 * (code >= 90))
        elif code == 4:
            style["underline"] = word
        elif code in SWITCHES:
            style[SWITCHES[code]] = True
        elif code == 0:
            style.clear()


def cells(terminal):
    """Rows of (text, style). A wide character is followed by an empty text."""
    locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    rows, style, drawing = [[]], {}, False
    captured = terminal.tmux("capture-pane", "-peN")
    for sgr, char in re.findall(r"\x1b\[([\d;:]*)m|(.)", captured, re.S):
        row = rows[-1]
        if not char:
            apply_sgr(style, sgr)
        elif char == "\n":
            rows.append([])
        elif char in "\x0e\x0f":
            drawing = char == "\x0e"
        elif wcwidth(ord(char)) == 0 and row:
            row[-1] = (row[-1][0] + char, row[-1][1])
        else:
            shown = {k: v for k, v in style.items() if char != " " or k in SEEN_ON_A_SPACE}
            row.append((char.translate(LINES) if drawing else char, shown))
            row += [("", shown)] * (wcwidth(ord(char)) == 2)
    return rows[:-1]


def cursor(terminal):
    shape = "#{cursor_flag} #{cursor_y} #{cursor_x}"
    shown, y, x = map(int, terminal.tmux("display", "-p", shape).split())
    return (y, x) if shown else None


class Comparison:
    """`ours` has the program in a zoomed pane. `reference` is a tmux of the pane's size."""

    def __init__(self, world, argv, *options, env=None):
        self.output = world.write("output", "")
        inner = f"printf '\\033c'; {shlex.join(argv)}; echo ENDED; exec sleep infinity"
        # It has the program's name, which chooses the profile.
        recorder = world.write(
            f"recorder/{argv[0]}",
            f'#!/bin/sh\nuntil [ "$(stty size)" = "{ROWS} {COLUMNS}" ]; do sleep .05; done\n'
            f"exec script -qfa output -c {shlex.quote(inner)}\n",
            0o755,
        )
        replay = "stty raw -echo; exec tail -c +1 -f output"
        self.reference = world.terminal(["sh", "-c", replay], (COLUMNS, ROWS))
        self.ours = world.tui(*options, "--", recorder, size=WINDOW, env=env)
        self.ours.wait("┌")
        self.ours.prefix("z")

    def press(self, keys):
        """Type at the program, and wait until it has written something and then fallen silent."""
        before = self.output.stat().st_size

        def answered():
            now = self.output.stat()
            return now.st_size > before and time.time() - now.st_mtime > 0.7

        self.ours.type(keys)
        wait_until(answered, "the program to answer")

    def pane(self):
        return [row[LEFT : LEFT + COLUMNS] for row in cells(self.ours)[TOP : TOP + ROWS]]

    def differences(self):
        """Each is (row, column, ours, tmux's)."""
        found = []
        for y, (mine, theirs) in enumerate(zip(self.pane(), cells(self.reference), strict=True)):
            for x, cell in enumerate(mine):
                # tmux does not capture the erased cells at the end of a line.
                other = theirs[x] if x < len(theirs) else (" ", cell[1])
                if cell != other:
                    found.append((y, x, cell, other))
        mine, theirs = cursor(self.ours), cursor(self.reference)
        if mine != (theirs and (theirs[0] + TOP, min(theirs[1], COLUMNS - 1) + LEFT)):
            found.append((None, None, mine, theirs))
        return found

    def agree(self, *texts):
        """Wait until tmux shows these texts, and bellglass the same cells and cursor."""

        def what():
            screens = self.reference.screen() + self.ours.screen()
            return f"agreement on {self.differences()[:6]}\n{screens}"

        self.reference.wait(*texts, timeout=60)
        wait_until(lambda: not self.differences(), what)
