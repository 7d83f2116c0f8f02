"""The path between the agent's pty and the user's terminal."""

import base64
import json
import os
import random
import re
import signal
from pathlib import Path

import pytest
from harness import alive, wait_until
from terminals import PREFIX, Pty, open_tui, screen_text, wait_file, wait_text

RECORD_KEYS = "stty raw -echo; printf '{}READY'; cat > keys"
HOLD = "; exec sleep infinity"


def screen_process(session):
    return next((p for p, name in session.processes().items() if name == "bellglass-screen"), None)


def test_the_screen_process_is_jailed(each_world):
    session = each_world.start(command=["sh", "-c", "echo up" + HOLD])
    wait_text(session, "up")
    status = Path(f"/proc/{screen_process(session)}/status").read_text()
    assert re.search(r"Seccomp:\s+2", status)
    assert re.search(r"CapEff:\s+0+\n", status)
    assert not re.search(r"Uid:\s+0\s", status)


def test_known_crashes_of_libvterm_do_not_even_restart_the_screen(world):
    world.write("junk", random.Random(1).randbytes(200_000))
    many = "1;" * 26
    script = (
        f"stty -echo; printf '\\033[{many}1m\\033[{many}1H'; cat junk; printf '\\030\\033cREADY'; "
        "until [ -e stop ]; do printf 'text 日本語\\033[5;20r\\n'; stty size > size; done; "
        "printf '\\033cALIVE'" + HOLD
    )
    pty = open_tui(world, script)
    wait_file(world, "size")
    [session] = world.sessions()
    before = screen_process(session)
    sizes = random.Random(2)
    for _ in range(500):
        seen = len(pty.output)
        pty.resize(sizes.choice([1, 2, 5, 40, 90, 150]), sizes.choice([1, 2, 8, 30, 60]))
        pty.process.send_signal(signal.SIGWINCH)
        wait_until(lambda seen=seen: len(pty.output) > seen, "a redraw")
    pty.resize(120, 36)
    wait_file(world, "size", lambda size: size == b"31 71\n")
    world.write("stop", "")
    pty.wait(b"ALIVE")
    assert screen_process(session) == before


def test_a_killed_screen_restarts_with_its_modes_and_the_agent_runs_on(world):
    script = "trap 'printf REDRAWN' WINCH; stty raw -echo; printf '\\033[?2004hREADY'; "
    pty = open_tui(world, script + "cat </dev/tty >keys & while :; do wait; done")
    seen = pty.wait(b"READY")
    [session] = world.sessions()
    wait_text(session, "READY")
    os.kill(screen_process(session), signal.SIGKILL)
    pty.wait(b"DRAWN", seen)
    pty.send(b"\x1b[200~still here\x1b[201~")
    wait_file(world, "keys", lambda keys: keys == b"\x1b[200~still here\x1b[201~")
    assert "restarted" in session.journal("notice")[-1]["text"]


@pytest.mark.parametrize("work", ["output", "a key"])
def test_a_screen_that_hangs_is_replaced_and_the_agent_runs_on(world, work):
    script = "trap 'printf REDRAWN' WINCH; stty raw -echo; mkfifo /tmp/go; cat /tmp/go & "
    pty = open_tui(world, script + "printf READY; cat </dev/tty >keys & while :; do wait; done")
    seen = pty.wait(b"READY")
    [session] = world.sessions()
    hung = screen_process(session)
    os.kill(hung, signal.SIGSTOP)
    if work == "output":
        session.sh("(seq 100000; echo FINISHED) >/tmp/go")
        pty.wait(b"FINISHED", seen)
    else:
        pty.send(b"x")
        pty.wait(b"DRAWN", seen)
    pty.send(b"still here")
    wait_file(world, "keys", lambda keys: keys.endswith(b"still here"))
    assert not alive(hung)
    assert "hung" in session.journal("notice")[-1]["text"]


def test_only_the_screen_loads_libvterm(world):
    for program in "bellglass", "bellglass-screen":
        loaded = world.call(["ldd", world.program.with_name(program)]).stdout
        assert ("libvterm" in loaded) == (program == "bellglass-screen")


def test_no_sequence_of_the_agents_reaches_the_terminal(world):
    hostile = [
        "\x1b]52;c;?\x07",
        "\x1bP+q4841434b\x1b\\",
        "\x1bPtmux;HACK\x1b\\",
        "\x1b_GHACK\x1b\\",
        "\x1b]1337;File=HACK\x07",
        "\x1b]7;file://HACK/\x07",
        "\x1b]8;;file:///HACK\x07link\x1b]8;;\x07",
        "\x1b]2;title\u009b\u202e\x07",
        "\x1b[21t\x1b[5i\x1b[8;1;1t\u009b6n",
    ]
    world.write("hostile", "".join(hostile))
    pty = open_tui(world, "stty -echo; cat hostile; echo DONE" + HOLD)
    pty.wait(b"DONE")
    for trace in ["HACK", "4841434b", "]52;", "[21t", "[5i", "[8;1;1t", "\u009b", "\u202e"]:
        assert trace.encode() not in pty.output


@pytest.mark.parametrize("how", ["exit", "detach", "SIGTERM", "SIGINT", "SIGQUIT", "SIGSEGV"])
def test_the_terminal_is_restored(world, how):
    pty = open_tui(world, "printf '\\033[?1003h\\033[5 qREADY'; read line")
    seen = pty.wait(b"READY")
    assert pty.modes() != pty.modes_before
    if how.startswith("SIG"):
        pty.process.send_signal(signal.Signals[how])
    else:
        pty.send(b"\r" if how == "exit" else PREFIX + b"d")
    pty.process.wait()
    for undone in [b"[?1003l", b"[?1000l", b"[<u", b"[?2004l", b"[0 q", b"[?25h", b"[?1049l"]:
        pty.wait(b"\x1b" + undone, seen)
    assert pty.modes() == pty.modes_before
    assert pty.output.count(b"\x1b[?1049h") == pty.output.count(b"\x1b[?1049l")


def test_a_suspended_client_gives_the_terminal_back_and_takes_it_again(world):
    terminal = world.terminal(["env", "PS1=outer>", "bash", "--norc"])
    terminal.wait("outer>")
    terminal.type(f"{world.program} -- sh -c 'echo in$((6*7))side; exec cat'\r")
    terminal.wait("in42side")
    terminal.prefix(":")
    terminal.type("suspend\r")
    terminal.wait("Stopped")
    terminal.type("fg\r")
    terminal.wait("in42side")
    terminal.type("typed again")
    terminal.wait("typed again", "in42side")


@pytest.mark.parametrize("name", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_draw_is_refused_before_anything_starts(world, name):
    pty = open_tui(world, "touch ran", env={"TERM": name})
    pty.wait(f"TERM={name}".encode())
    assert pty.process.wait() == 125
    assert world.sessions() == []


def test_a_quick_error_is_not_lost_with_the_screen(world):
    pty = open_tui(world, "echo 'no such flag' >&2; exit 3")
    assert pty.process.wait() == 3
    pty.wait(b"no such flag", pty.wait(b"\x1b[?1049l"))


def test_closing_the_window_leaves_the_session_to_attach_to(world):
    pty = open_tui(world, "echo READY; exec cat")
    pty.wait(b"READY")
    pty.hang_up()
    wait_until(lambda: not alive(pty.process.pid), "the client to end")
    terminal = world.tui("attach")
    terminal.wait("READY")
    terminal.type("back")
    terminal.wait("back")


def test_every_key_reaches_the_agent_distinct(world):
    controls = bytes(range(1, 27))
    pty = open_tui(world, RECORD_KEYS.format(""))
    pty.wait(b"READY")
    pty.send(controls + b"\x1b[13;2u\x1b[Z")
    pty.send(b"\x1b")
    wait_file(world, "keys", lambda keys: keys == controls + b"\x1b\r\x1b[Z\x1b")


def test_an_agent_that_asks_gets_kittys_keys_the_mouse_and_focus(world):
    pty = open_tui(world, RECORD_KEYS.format("\\033[>1u\\033[?1000;1006;1004h"))
    pty.wait(b"READY")
    pty.send(b"\x1b[27;2;13~\x03\x1b[O\x1b[<0;5;6M\x1b[27u")
    wait_file(world, "keys", lambda k: k == b"\x1b[13;2u\x1b[99;5u\x1b[O\x1b[<0;4;4M\x1b[27u")


def test_a_megabyte_paste_with_the_prefix_in_it_arrives_whole(world):
    paste = b"\x1b[200~" + (PREFIX + b"qy" + PREFIX + b"d\r\0\xff") * 131072 + b"\x1b[201~"
    pty = open_tui(world, RECORD_KEYS.format("\\033[?2004h"))
    pty.wait(b"READY")
    pty.send(paste)
    assert wait_file(world, "keys", lambda keys: len(keys) >= len(paste)) == paste
    assert pty.process.poll() is None


QUERIES = "\\033[3;4H\\033[6n\\033[?u\\033]11;?\\007\\033[c"


def test_the_agent_is_told_of_the_screen_not_of_the_users_terminal(world):
    pty = open_tui(world, 'echo "<$TERM,$COLORTERM>"' + HOLD, env={"TERM": "vt220"})
    pty.wait(b"<xterm-256color,truecolor>")


def test_queries_are_answered_while_detached(world):
    world.start(command=["sh", "-c", RECORD_KEYS.format(QUERIES)])
    answers = b"\x1b[3;4R\x1b[?0u\x1b]11;rgb:0000/0000/0000\x07\x1b[?62;22c"
    wait_file(world, "keys", lambda keys: keys == answers)


def test_colours_are_the_terminals_own_even_with_the_supervisor_stopped(world):
    answers = {b"\x1b]11;?\x1b\\": b"\x1b]11;rgb:fdfd/f6f6/e3e3\x1b\\"}
    # Starting a program waits for the supervisor, which lists it, so cat is started beforehand.
    script = "stty raw -echo; cat </dev/tty >keys & printf READY; until [ -e go ]; do :; done; "
    pty = open_tui(world, script + f"printf '{QUERIES}'; wait", answers=answers)
    pty.wait(b"READY")
    pty.send(b"x")
    wait_file(world, "keys")
    supervisor = world.sessions()[0].record()["pid"]
    os.kill(supervisor, signal.SIGSTOP)
    try:
        world.write("go", "")
        wait_file(world, "keys", lambda keys: b"\x1b]11;rgb:fdfd/f6f6/e3e3\x07" in keys)
    finally:
        os.kill(supervisor, signal.SIGCONT)


def test_a_synchronized_frame_shows_only_whole_and_an_open_one_times_out(world):
    filler = "\x1b[H" + "half drawn " * 100
    world.write("frame", f"\x1b[?2026h{filler * 86}\x1b[H\x1b[2JWHOLE\x1b[?2026l")
    script = "stty -echo; echo go; read x; cat frame; read x; printf '\\033[?2026h\\nUNCLOSED'"
    pty = open_tui(world, script + HOLD)
    pty.wait(b"go")
    pty.send(b"\r")
    pty.wait(b"WHOLE")
    assert b"half" not in pty.output
    pty.send(b"\r")
    pty.wait(b"UNCLOSED")


def test_lines_from_a_scroll_region_are_in_the_scrollback(world):
    session = world.start(command=["sh", "-c", "printf '\\033[1;10r\\033[10;1H'; seq 200" + HOLD])
    wait_text(session, "200")
    assert screen_text(session, history=True).split() == [str(n) for n in range(1, 201)]


def test_the_scrollback_has_the_size_that_is_set(world):
    world.write(world.config / "config", "[terminal]\nscrollback = 5\n")
    session = world.start(command=["sh", "-c", "seq 200" + HOLD])
    wait_text(session, "200")
    kept, shown = screen_text(session, history=True).split(), screen_text(session).split()
    assert len(kept) == len(shown) + 5


def test_a_script_can_type_and_a_headless_session_says_it_has_no_screen(world):
    session = world.start(command=["sh"])
    assert "error" not in session.connect().call("screen-send", text="echo $((6*7))\r")
    wait_text(session, "42")
    assert "text" in session.connect().call("screen-send")["error"]
    world.spawn([world.program, "--headless", "--name", "plain", "--", "sh", "-c", "echo >up; cat"])
    wait_file(world, "up")
    plain = next(s for s in world.sessions() if s.name == "plain")
    assert "headless" in plain.connect().call("screen-text")["error"]


def test_styles_are_drawn_and_the_border_stays_straight(world):
    world.write(
        "draw.sh",
        "printf '\\033[2mfaint\\033[0;3mitalic\\033[0;38;2;1;2;3mtrue\\033[0;38;5;99mindex"
        "\\033[0;4:3mcurly\\033[0;9mstruck\\033[m\\n'\n"
        "w=$(stty size | cut -d' ' -f2)\n"
        'printf "\\033[${w}G⏺\\n\\033[$((w-1))G⚠️\\n\\033[$((w-3))G日本\\n\\033[$((w-1))G👩‍💻\\n"\n'
        "echo DONE" + HOLD,
    )
    terminal = world.tui("--", "sh", "draw.sh")
    terminal.wait("DONE", "⏺│", "日本│", "👩‍💻│", re.compile("⚠️ ?│"))
    styled = terminal.screen(styles=True)
    for style, text in [
        ("2", "faint"),
        ("3", "italic"),
        ("38;2;1;2;3", "true"),
        ("38;5;99", "index"),
        ("4:3", "curly"),
        ("9", "struck"),
    ]:
        assert re.search(rf"\x1b\[(0;)?{style}m(\x1b\[[34]9m)*{text}", styled), (text, styled)


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({"COLORTERM": "truecolor"}, b"\x1b[38;2;255;0;0m"),
        ({}, b"\x1b[38;5;196m"),
        ({"TERM": "linux"}, b"\x1b[31m"),
        ({"NO_COLOR": "1"}, None),
    ],
)
def test_truecolour_falls_back(world, env, wanted):
    pty = open_tui(world, "printf '\\033[38;2;255;0;0mRED'" + HOLD, env=env)
    pty.wait((wanted or b"") + b"RED")
    drawn = pty.output.partition(b"\x1b[c")[2]
    assert wanted or not re.search(rb"\x1b\[[34][0-8](;[\d;]+)?m", drawn)


def test_a_locale_without_utf8_gets_ascii(world):
    pty = open_tui(world, "printf '╭─ 日 é DONE'" + HOLD, env={"LANG": "C"})
    pty.wait(b"+- ?  ? DONE")
    assert pty.output.isascii()


def test_the_cursor_shape_bell_notification_and_links_are_passed_on(world):
    script = (
        "echo go; read x; printf '\\033[6 q\\007\\033]9;all done\\007"
        "\\033]8;;https://example.test/a\\007link\\033]8;;\\007'"
    )
    pty = open_tui(world, script + HOLD, env={"TERM_PROGRAM": "WezTerm"})
    seen = pty.wait(b"go")
    pty.send(b"\r")
    for passed in [b"\x1b[6 q", b"\x07", b"says: all done", b";https://example.test/a\x1b\\link"]:
        pty.wait(passed, seen)


@pytest.mark.parametrize("allowed", [True, False])
def test_a_clipboard_write_follows_the_setting_and_a_read_is_never_answered(world, allowed):
    world.write(world.config / "config", f"[terminal]\nclipboard = {allowed}\n")
    copied = base64.b64encode(b"safe\x1b[201~\n").decode()
    asks = f"\\033]52;c;{copied}\\007\\033]52;c;?\\007\\033[5n"
    pty = open_tui(world, "echo go; read x; " + RECORD_KEYS.format(asks))
    pty.wait(b"go")
    pty.send(b"\r")
    assert wait_file(world, "keys") == b"\x1b[0n"
    if allowed:
        pty.wait(b"\x1b]52;c;" + base64.b64encode(b"safe[201~\n") + b"\x1b\\")
    else:
        pty.wait(b"terminal.clipboard")
        assert b"\x1b]52" not in pty.output


def test_the_wheel_scrolls_and_typing_comes_back(world):
    terminal = world.tui("--", "sh", "-c", "seq -f 'line %g.' 100; exec cat")
    assert "line 60." not in terminal.wait("line 100.")
    terminal.type("\x1b[<64;5;5M" * 5)
    assert "line 100." not in terminal.wait("line 60.")
    terminal.type("x")
    terminal.wait("line 100.")


def test_dragging_or_a_double_click_copies_from_the_pane_alone(world):
    pty = open_tui(world, "printf 'first 日本\\nsecond line'" + HOLD)
    pty.wait(b"second")
    pty.send(b"\x1b[<0;4;3M\x1b[<32;110;3M\x1b[<32;7;4M\x1b[<0;7;4m")
    pty.wait(b"\x1b]52;c;" + base64.b64encode("rst 日本\nsecond".encode()) + b"\x1b\\")
    pty.send(b"\x1b[<0;10;4M\x1b[<0;10;4m" * 2)
    pty.wait(b"\x1b]52;c;" + base64.b64encode(b"line") + b"\x1b\\")


def test_the_scrollback_is_searched_and_copied_by_key_after_a_resize(world):
    terminal = world.tui("--", "sh", "-c", "echo 'a needle here'; seq 1000 1200" + HOLD)
    terminal.tmux("set", "-g", "set-clipboard", "on")
    terminal.wait("1200")
    terminal.resize(90, 20)
    terminal.wait_screen(lambda s: "1200" in s and "1180" not in s, "the new size")
    terminal.prefix("[")
    terminal.type("?needle\r")
    terminal.wait("a needle here")
    terminal.keys("v", "$", "y")
    wait_until(lambda: terminal.tmux("show-buffer", status=None) == "needle here", "the copy")


def test_the_agent_has_the_size_of_the_client_in_use(world):
    session = world.start(command=["sh", "-c", "while read x; do stty size > $x; done"])
    clients = {}
    for name, size in [("large", (150, 50)), ("small", (100, 30))]:
        clients[name] = Pty(world, [world.program, "attach", session.name], size)
        clients[name].wait(b"\x1b[?25h")

    def rows_after_typing(name):
        clients[name].send(name.encode() + b"\r")
        return int(wait_file(world, name).split()[0])

    wait_until(lambda: rows_after_typing("large") > 40, "the large size")
    wait_until(lambda: rows_after_typing("small") < 30, "the small size")
    clients["large"].wait(b"small")


def test_a_stalled_client_stalls_neither_the_agent_nor_another_client(world):
    session = world.start(command=["sh", "-c", "echo READY; read x; seq 200000; echo END" + HOLD])
    stalled, lively = (Pty(world, [world.program, "attach", session.name]) for _ in range(2))
    stalled.wait(b"READY")
    lively.wait(b"READY")
    stalled.process.send_signal(signal.SIGSTOP)
    lively.send(b"\r")
    lively.wait(b"END")
    stalled.process.send_signal(signal.SIGCONT)
    stalled.wait(b"END")


def test_a_prompt_labels_a_checkpoint_and_a_password_does_not(world):
    script = "stty -echo; echo >a; echo Password; read x; stty echo; echo >b; echo Prompt; exec cat"
    terminal = world.tui("--", "sh", "-c", script)
    terminal.wait("Password")
    terminal.type("hunter2secret\r")
    terminal.wait("Prompt")
    terminal.type("add rate limiting\r")
    [session] = world.sessions()
    wait_until(lambda: "add rate limiting" in str(session.json("checkpoints")), "the checkpoint")
    assert "hunter" not in str(session.json("checkpoints")) + str(session.journal())


def recorded(path):
    header, *events = map(json.loads, path.read_text().splitlines())
    return header, events, "".join(data for _, kind, data in events if kind == "o")


def test_a_recording_replays_to_the_same_screen_across_a_detach(world):
    cast = world.home / "session.cast"
    first = world.tui(
        "--record", cast, "--", "sh", "-c", "echo 'one 日本'; exec cat", size=(90, 24)
    )
    first.wait("one 日本")
    first.prefix("d")
    first.wait("[exit 0]")
    second = world.tui("attach", size=(100, 30))
    second.wait("one 日本")
    second.type("two")
    second.wait("two")
    second.prefix("d")
    second.wait("[exit 0]")
    header, events, _ = recorded(cast)
    assert (header["version"], header["width"], header["height"]) == (2, 90, 24)
    assert [data for _, kind, data in events if kind == "r"] == ["100x30"]
    assert [time for time, _, _ in events] == sorted(time for time, _, _ in events)
    world.write(world.home / "replay", recorded(cast)[2])
    replay = world.terminal(["sh", "-c", "stty raw; cat ../replay" + HOLD], (100, 30))
    screen = replay.wait("one 日本", "two")
    assert screen.splitlines()[2].startswith("│one 日本 ")


def test_a_recording_has_nothing_of_the_passphrase_prompt(world, serve, ca):
    env = {"BELLGLASS_PASSPHRASE_FILE": world.write(world.home / "phrase", "correct horse\n")}
    world.run("vault", "init", env=env)
    world.run(
        "vault",
        "add",
        "token",
        "--env",
        "TOKEN",
        "--host",
        "mock.test",
        input="made-up-0123456789",
        env=env,
    )
    cast = world.home / "session.cast"
    script = 'curl -s -H "Authorization: Bearer $TOKEN" https://mock.test; exec cat'
    route = ["--connect-to", f"mock.test:443:127.0.0.1:{serve().port}", "--upstream-ca", ca.path]
    route += ["--allow", "mock.test"]
    terminal = world.tui("--record", cast, "--secret", "token", *route, "--", "sh", "-c", script)
    terminal.wait("this session")
    terminal.prefix("y")
    terminal.wait(re.compile("[Pp]assphrase"))
    size = cast.stat().st_size
    terminal.type("correct horse")
    terminal.type("\r")
    terminal.wait_gone("assphrase")
    wait_until(lambda: cast.stat().st_size > size, "the recording to go on")
    assert "assphrase" not in recorded(cast)[2]
    assert "horse" not in recorded(cast)[2]


def test_a_recording_in_the_workspace_is_not_one_of_the_agents_changes(world):
    terminal = world.tui("--record", "own.cast", "--", "sh", "-c", "echo x > made.txt" + HOLD)
    terminal.wait("made.txt", "left out: own.cast")
    wait_file(world, "own.cast", lambda cast: b"made.txt" in cast)
    assert "own.cast" not in world.run("diff").stdout


def test_a_recording_that_would_lose_a_file_or_hold_nothing_is_refused(world):
    kept = world.write("kept.cast", "precious")
    world.host("ln -s elsewhere link.cast")
    for mode, name, reason in [
        ("--detach", "kept.cast", "exists"),
        ("--detach", "link.cast", "symbolic link"),
        ("--headless", "new.cast", "no screen"),
    ]:
        assert reason in world.run(mode, "--record", name, "--", "true", status=125).stderr
    assert kept.read_text() == "precious"
    assert sorted(os.listdir(world.workspace)) == ["kept.cast", "link.cast"]
