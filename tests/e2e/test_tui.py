"""The window: its layout, its keys, and coming and going."""

import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
from harness import descendants, wait_until
from panes import (
    SHELL,
    agent_size,
    clicks,
    enter,
    mouse,
    start,
    wait_agent_size,
    wait_bar,
    where,
)
from rows import only, world_of

FIRST_SCREEN = """\
┌ sh ───────────────────────────────────────────┬ not yet reviewed ────────────┐
│ready>                                         │ No changes                   │
│                                               │                              │
│                                               │                              │
│                                               │                              │
│                                               ├ egress ──────────────────────┤
│                                               │ No connections yet           │
│                                               │                              │
│                                               │                              │
├───────────────────────────────────────────────┴──────────────────────────────┤
│ ^] then  ? help  c checkpoint  r roll back  v review  d detach               │
└──────────────────────────────────────────────────────────────────────────────┘
"""


def test_the_first_screen_then_exit_with_the_commands_status(each_world):
    terminal, _ = start(each_world, size=(80, 13))
    screen = terminal.wait(FIRST_SCREEN, "checkpoint 0")
    assert "work  confined  fs own · net gated · kernel shared · uid " in screen.splitlines()[0]
    assert agent_size(terminal) == (8, 47)
    enter(terminal, "exit 7")
    assert "┌" not in terminal.wait("[exit 7]")
    modes = terminal.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}")
    assert modes.strip() == "001"


def test_a_row_without_a_boundary_says_so_even_in_a_narrow_header(world):
    terminal, _ = start(world, "--row", "process", "--unanswered", "allow", size=(80, 24))
    terminal.wait("!fs caller", "!net not enforced", "!unanswered allow", "advice only")
    assert re.search(r"48;5;160m!fs caller", terminal.screen(styles=True))
    terminal.prefix("m")
    terminal.wait(re.compile(r"this session +!caller +!caller +shared"))
    terminal.wait(re.compile(r"confined +own s\w+ +own +shared +unprivileged +\d+ ms"))
    terminal.keys("j", "j")
    terminal.wait(re.compile(r"own s\w+ via bind: mnt:"))
    terminal.prefix("d")
    terminal.wait("[exit 0]")


def test_the_header_has_usage_and_reddens_only_the_weakened_cell(world):
    terminal, _ = start(world, "--weaken", "home", size=(160, 24))
    terminal.wait("!fs exposed net gated · kernel shared", "!weakened home", "weakened: filesystem")
    enter(terminal, "while :; do echo busy; sleep 0.1; seq 300000 >/dev/null; done")
    terminal.wait(re.compile(r"cpu [1-9]\d*% mem [\d.]+ [KM]B"))


@pytest.mark.parametrize("case", only("rootless", "gvisor"))
def test_root_inside_does_not_read_as_the_hosts(program, case):
    with world_of(program, case[1]) as world:
        start(world, "--row", case[0].name)[0].wait("uid 0 unprivileged")


def test_a_window_that_attached_later_gets_the_status_and_summary(world):
    session = world.start(command=["sh", "-c", "echo up; read x; touch made; exit 3"])
    terminal = world.tui("attach", session.name)
    terminal.wait("up")
    terminal.keys("Enter")
    terminal.wait("ended with status 3", "A made", "[exit 3]")


def test_a_tiny_terminal_is_refused_before_anything_starts(world):
    terminal = world.tui("--", "touch", "ran", size=(39, 12))
    assert "too small" in terminal.wait("[exit 125]").replace("\n", "")
    assert world.json("ls") == [] and not (world.workspace / "ran").exists()
    start(world, size=(40, 10))


def test_zoom_resize_and_hide_reach_the_agent(world):
    terminal, _ = start(world, size=(100, 30))
    rows, columns = agent_size(terminal)
    terminal.prefix("z")
    assert "egress" not in terminal.wait("zoomed")
    wait_agent_size(terminal, lambda size: size == (rows, 98))
    terminal.prefix("z")
    terminal.prefix("Left", "Left")
    wait_agent_size(terminal, lambda size: size == (rows, columns - 8))
    terminal.prefix("e")
    terminal.prefix("x")
    terminal.wait_gone("egress")
    terminal.prefix("=")
    wait_agent_size(terminal, lambda size: size == (rows, columns))
    terminal.resize(60, 30)
    wait_agent_size(terminal, lambda size: size[1] == 58 and size[0] < rows)
    for size in (1, 1), (30, 5):
        terminal.resize(*size)
    wait_agent_size(terminal, lambda size: size == (5, 30))
    terminal.resize(100, 30)
    wait_agent_size(terminal, lambda size: size == (rows, columns))


def test_the_mouse_drags_zooms_and_hides(world):
    terminal, _ = start(world, size=(100, 30))
    rows, columns = agent_size(terminal)
    mouse(terminal, (0, columns + 1, 5, "M"), (32, 41, 5, "M"), (0, 41, 5, "m"))
    wait_agent_size(terminal, lambda size: size == (rows, 40))
    mouse(terminal, *clicks(*where(terminal.screen(), " not yet "), button=2))
    terminal.wait_gone(" not yet ")
    mouse(terminal, *clicks(3, 1), *clicks(3, 1))
    terminal.wait("zoomed")


def test_scrollback_is_searched_and_left(world):
    terminal, _ = start(world)
    enter(terminal, "seq -f 'line %g.' 300")
    assert "line 7." not in terminal.wait("line 300.")
    terminal.prefix("[", "?")
    enter(terminal, "line 7.")
    terminal.wait("line 8.", "scrollback")
    terminal.keys("q")
    terminal.wait("line 300.")
    assert agent_size(terminal)


def test_the_prefix_twice_reaches_the_agent_and_a_paste_runs_nothing(world):
    terminal, _ = start(world)
    enter(terminal, "stty raw -echo; echo raw$((1+1)); head -c 4 | od -An -tx1")
    terminal.wait("raw2")
    terminal.prefix("C-]")
    terminal.type("\x1b[200~\x1dqy\x1b[201~")
    terminal.wait(" 1d 1d 71 79")


def test_detach_attach_and_stop(world):
    terminal, session = start(world)
    enter(terminal, "echo kept$((1+1))")
    terminal.prefix("d")
    terminal.wait("bellglass attach work", "[exit 0]")
    terminal = world.tui("attach", "work")
    terminal.wait("kept2")
    terminal.prefix("q")
    wait_bar(terminal, "Stop work")
    terminal.keys("n")
    assert agent_size(terminal)
    terminal.prefix("q", "y")
    terminal.wait("[exit ")
    assert session.record()["state"] == "ended"


def test_a_killed_supervisor_leaves_the_terminal_restored(world):
    terminal, session = start(world)
    os.kill(session.record()["pid"], signal.SIGKILL)
    assert "supervisor was killed" in terminal.wait("[exit 125]").replace("\n", "")
    assert terminal.tmux("display", "-p", "#{alternate_on}").strip() == "0"


def test_an_idle_window_is_never_woken(world):
    terminal, _ = start(world)
    terminal.prefix("c")
    wait_bar(terminal, "Saved checkpoint 1")
    client = descendants(int(terminal.tmux("display", "-p", "#{pane_pid}")))[0]

    def sleeps_through():
        status = Path(f"/proc/{client}/status")
        before = re.findall(r"ctxt_switches:.*", status.read_text())
        time.sleep(1.2)
        return re.findall(r"ctxt_switches:.*", status.read_text()) == before

    wait_until(sleeps_through, "a second with no wake-up")


def test_help_hints_and_the_prompt_come_from_the_keymap(world):
    world.write(world.config / "keymaps/mine.keymap", "[keymap]\nextends=tmux\n[keys]\nhelp=H\n")
    terminal, session = start(world, "--keymap", "mine")
    wait_bar(terminal, "^B then  H help")
    terminal.keys("C-b")
    wait_bar(terminal, "u undo", "% shell")
    terminal.keys("H")
    terminal.wait("After the prefix, Ctrl-B", re.compile(r"y +allow +Allow the request"))
    terminal.keys("q", "C-b", ":", "c", "h", "Tab")
    wait_bar(terminal, ":checkpoint", "Save the workspace as it is")
    enter(terminal, " my label")
    wait_bar(terminal, "Saved checkpoint 1")
    terminal.keys("C-b", ":", "Up", "Enter")
    wait_bar(terminal, "Saved checkpoint 2")
    assert [c["label"] for c in session.json("checkpoints")[1:]] == ["my label"] * 2
    terminal.keys("C-b", ":")
    enter(terminal, "zom")
    wait_bar(terminal, "did you mean zoom?")


def test_keys_lists_the_keymap_and_a_bad_one_starts_nothing(world):
    assert re.search(r"y +allow +Allow the request", world.run("keys").stdout)
    listed = world.json("keys", "--keymap", "emacs", "--prefix", "F12")
    assert listed["prefix"] == "F12"
    assert next(a for a in listed["actions"] if a["name"] == "up")["keys"] == ["Ctrl-P", "Up"]
    assert "--prefix: y is part of ordinary" in world.run("keys", "--prefix", "y", status=1).stderr
    assert "use default, tmux or emacs" in world.run("keys", "--keymap", "vi", status=1).stderr
    path = world.write(world.config / "keymaps/default.keymap", "[keys]\nzoom = x\nstop = x\n")
    screen = world.tui(*SHELL, size=(200, 20)).wait("[exit 125]")
    assert f"{path}:3: x cannot be stop: line 2 gives it to zoom" in screen
    assert world.json("ls") == []


@pytest.mark.parametrize("env", [{"LANG": "C"}, {"NO_COLOR": "1"}], ids=["ascii", "no-colour"])
def test_plain_terminals_lose_no_signal(world, env):
    terminal, session = start(world, "--deny", "no.test", env=env)
    session.sh("echo new > café; curl -s http://no.test", status=None)
    if "LANG" in env:
        assert terminal.wait("+ sh ---", "A caf?", "+new", "x no.test:80").isascii()
    else:
        terminal.wait("A café", "+new", "✗ no.test:80")
        assert not re.search(r"[\[;](3[0-8]|4[0-8]|9[0-7])[;m]", terminal.screen(styles=True))


def test_a_shell_pane_shares_the_sandbox_and_goes_when_it_exits(world):
    terminal, _ = start(world)
    enter(terminal, "echo shared$((1+1)) > /tmp/note")
    terminal.prefix("!")
    terminal.wait("shell in the sandbox")
    enter(terminal, "cat /tmp/note")
    terminal.wait("shared2")
    enter(terminal, "exit")
    terminal.wait_gone("shell in the sandbox")
    wait_agent_size(terminal, lambda size: size[0] == 31)


def test_random_keys_clicks_and_sizes_break_nothing(world):
    world.write("a/b.txt", "old\n" * 30)
    terminal = world.tui(
        "--name",
        "work",
        "--",
        "sh",
        "-c",
        "stty raw -echo; echo up; cat >/dev/null",
        env={"EDITOR": "true"},
    )
    terminal.wait("up")
    [session] = world.sessions()
    session.spawn("seq 40 > a/b.txt; echo 日本 > c; curl -s http://a.test; curl -s http://b.test")
    chance = random.Random(int(os.environ.get("SEED", 1)))
    plain = [*"jkhlgGJK][bstf rRyn1a/eiox+v", "\r", "\t", "\x1b[5~", "\x1b[6~", "\x03"]
    prefixed = [f"\x1d{key}" for key in [*"cruoz[vex=tpgsw~:?i.n", "\x1b[D", "\x1b[B"]]

    def click():
        button = chance.choice([0, 0, 2, 32, 64, 65])
        return (
            f"\x1b[<{button};{chance.randint(1, 90)};{chance.randint(1, 30)}{chance.choice('MMm')}"
        )

    for _ in range(60):
        terminal.resize(
            chance.choice([1, 7, 40, 41, 79, 80, 140]), chance.choice([1, 4, 10, 11, 30])
        )
        terminal.type(
            "".join(
                chance.choice([*chance.choices(plain, k=3), chance.choice(prefixed), click()])
                for _ in range(25)
            )
        )
    terminal.resize(100, 30)
    terminal.type("\x03\x1dd")
    terminal.wait("detached", "[exit 0]")


def test_what_runs_on_the_host_unasked_is_marked(world):
    world.write(world.home / ".claude.json", '{"mcpServers": {"files": {"command": "cat"}}}')
    options = ("--profile=claude", "--host-mcp", "files", "--host-command", "uptime")
    terminal, _ = start(world, *options, size=(160, 24))
    assert "uptime" not in terminal.wait(re.compile(r"!on host \S*files")).splitlines()[0]


def test_two_clients_share_a_session_each_with_its_own_theme(world):
    dark, _ = start(world)
    world.write(world.config / "config", "[ui]\ntheme = light\n")
    light = world.tui("attach", "work")
    light.wait("ready>")
    enter(light, "echo both$((1+1)) | tee made")
    for terminal, green in (dark, 22), (light, 194):
        terminal.wait("│both2", "+both2")
        assert f"48;5;{green}m+both2" in terminal.screen(styles=True)
