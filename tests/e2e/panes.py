"""Starting the TUI on a shell, and reading its screen."""

import re

from harness import wait_until

SHELL = ("--env", "PS1=ready> ", "--", "sh")


def start(world, *options, name="work", **terminal_options):
    """A terminal whose agent is a shell at its prompt, and the session behind it."""
    terminal = world.tui("--name", name, *options, *SHELL, **terminal_options)
    terminal.wait("ready>")
    return terminal, next(s for s in world.sessions() if s.name == name)


def enter(terminal, text):
    terminal.type(text + "\r")


def command(terminal, text):
    """Run an action at the command prompt."""
    terminal.prefix(":")
    enter(terminal, text)


def bar(screen):
    """The bottom three rows."""
    return "\n".join(screen.splitlines()[-3:])


def wait_bar(terminal, *texts):
    return bar(terminal.wait_screen(lambda s: all(t in bar(s) for t in texts), texts))


def where(screen, text):
    """The (column, row) of text, from 0."""
    return next((line.index(text), i) for i, line in enumerate(screen.splitlines()) if text in line)


def mouse(terminal, *events):
    """Send SGR mouse reports, each (button, column, row, "M" for down or "m" for up)."""
    terminal.type("".join(f"\x1b[<{b};{x + 1};{y + 1}{way}" for b, x, y, way in events))


def clicks(x, y, button=0):
    return (button, x, y, "M"), (button, x, y, "m")


def agent_size(terminal):
    """The (rows, columns) that the agent's terminal has now."""
    serial = terminal.serial = getattr(terminal, "serial", 0) + 1
    enter(terminal, f"echo s$((0+{serial}))=$(stty size).")
    pattern = re.compile(rf"s{serial}=(\d+) (\d+)\.")
    return tuple(map(int, pattern.search(terminal.wait(pattern)).groups()))


def wait_agent_size(terminal, condition):
    return wait_until(lambda: condition(size := agent_size(terminal)) and size, "the agent's size")


def wait_file(world, path, content):
    """Wait for a file in the workspace to hold content, or with None to be gone."""
    path = world.workspace / path

    def now():
        try:
            return path.read_text()
        except FileNotFoundError:
            return None

    wait_until(lambda: now() == content, lambda: f"{path} to be {content!r}, not {now()!r}")
