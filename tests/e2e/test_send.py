"""`send`: one message, typed into the agent and submitted."""

import ast

from harness import wait_until

# Notes each read of its terminal. It turns bracketed paste on only when the file `ready` exists.
# It ignores the first Enter after `busy`, and shows nothing of `menu`.
LISTENER = r"""#!/usr/bin/python3
import os, time, tty
tty.setraw(0)
while not os.path.exists("ready"):
    time.sleep(0.02)
os.write(1, b"\033[?2004hlistening\r\n")
while data := os.read(0, 65536):
    with open("reads", "a") as log:
        print(repr(data), file=log)
    if b"menu" in data or (data == b"\r" and b"busy" in last):
        last = b""
        os.write(1, b"Please choose a submenu\r\n" if b"menu" in data else b"")
        continue
    last = data
    if data == b"\r":
        open("entered", "w").close()
        os.write(1, b"thinking")
    os.write(1, data.replace(b"\033[200~", b"").replace(b"\033[201~", b"") + b"\r\n")
"""


def reads(world, count):
    def enough():
        path = world.workspace / "reads"
        lines = path.read_text().splitlines() if path.exists() else []
        return len(lines) >= count and [ast.literal_eval(line) for line in lines]

    return wait_until(enough, f"{count} reads")


def test_a_message_is_one_paste_and_then_enter(world):
    # This send fails only after a timeout, which runs beside the rest of the test.
    other = world.write(world.home / "other/claude", LISTENER, 0o755).parent
    world.write(other / "ready", "")
    menu = world.start("--env", "ANTHROPIC_API_KEY=none", command=["./claude"], cwd=other)
    menu.run("comment", "claude:1", "a menu", cwd=other)
    ignored = world.spawn([world.program, "comment", menu.name, "--send"])

    world.write("claude", LISTENER, 0o755)
    session = world.start("--env", "ANTHROPIC_API_KEY=none", command=["./claude"])
    early = world.spawn([world.program, "send", session.name, "first\r\n\tsecond\n"])
    wait_until(lambda: not session.connect().call("screen-text")["lines"], "an empty screen")
    world.write("ready", "")
    assert early.wait() == 0
    assert reads(world, 2) == [b"\033[200~first\n\tsecond\033[201~", b"\r"]

    [prompt] = wait_until(
        lambda: [c for c in session.json("checkpoints") if c["kind"] == "prompt"], "a checkpoint"
    )
    assert prompt["label"] == "before: first second"
    assert "b/entered" in session.run("diff", str(prompt["id"])).stdout

    session.run("send", "out\033[201~\x03\x9b\x7f é @file")
    assert reads(world, 4)[2:] == [
        "\033[200~out\\x1b[201~\\x03\\u009b\\x7f é @file \033[201~".encode(),
        b"\r",
    ]
    assert "not empty" in session.run("send", " \n", status=1).stderr

    world.write("unwanted", "x\n")
    assert "error" not in session.connect().call("revert", path="unwanted")
    session.run("send", "/clear")
    session.run("send", "busy")
    command, _, told, *enters = reads(world, 9)[4:]
    assert command == b"\033[200~/clear\033[201~"
    assert told.endswith(b"| unwanted (I reverted the changes to this file)\n\nbusy\033[201~")
    assert enters == [b"\r", b"\r"] and session.json("comments") == []

    assert "Enter was not pressed" in ignored.stderr.read() and ignored.wait() == 1
    assert len((other / "reads").read_text().splitlines()) == 1 and len(menu.json("comments")) == 1


def test_a_program_that_reads_lines_gets_them_whole_or_not_at_all(world):
    script = 'stty -echo; echo on; read a; read b; echo "$a|$b" > got; read c'
    session = world.start(command=["sh", "-c", script])
    control = session.connect()
    wait_until(lambda: control.call("screen-text")["lines"] == ["on"], "the script")
    assert "4095" in session.run("send", "x" * 5000, status=1).stderr
    session.run("send", "hunter2\x04\nand\tmore")
    wait_until(lambda: (world.workspace / "got").exists() and world.read("got"), "the lines")
    assert world.read("got") == "hunter2x04|and    more\n"
    assert [c["label"] for c in session.json("checkpoints") if c["kind"] == "prompt"] == [
        "before a prompt"
    ]
    session.run("stop")
    assert "has ended" in session.run("send", "hello", status=1).stderr
