"""The changes pane, the rollback picker and the timeline."""

import os
import re
import signal

from panes import command, enter, start, wait_bar, wait_file

LINES = "".join(f"line {n}\n" for n in range(1, 41))
EDITED = LINES.replace("line 3\n", "line three\n").replace("line 33\n", "line thirty-three\n")


def test_an_edit_shows_is_previewed_rolled_back_and_brought_back(world):
    world.write("notes.txt", "one\ntwo\n")
    terminal, _ = start(world)
    enter(terminal, "echo x > package.json; sed -i s/two/deux/ notes.txt")
    terminal.wait("2 files +2 -1", "A package.json ! runs on your host", "M notes.txt")
    terminal.prefix("r")
    terminal.wait(
        "changes 2 files", re.compile("restore +notes.txt"), re.compile("delete +package")
    )
    terminal.keys("n")
    terminal.wait("ready>")
    assert world.read("notes.txt") == "one\ndeux\n"
    terminal.prefix("r", "y")
    wait_bar(terminal, "Rolled back 2 files", "^] u takes it back")
    assert world.read("notes.txt") == "one\ntwo\n"
    assert not (world.workspace / "package.json").exists()
    terminal.prefix("u")
    wait_bar(terminal, "Undid the rollback")
    assert world.read("notes.txt") == "one\ndeux\n"


def test_enter_waits_for_its_checkpoint_but_not_for_ever(world):
    terminal, session = start(world)
    supervisor = session.record()["pid"]
    for name, until in ("first", "ready>"), ("second", "second2"):
        terminal.type(f": >{name}; echo {name}$((1+1))")
        terminal.wait(f"{name}$((1+1))")
        os.kill(supervisor, signal.SIGSTOP)
        try:
            terminal.keys("Enter")
            terminal.wait(until)
        finally:
            os.kill(supervisor, signal.SIGCONT)
        terminal.wait(f"{name}2", "checkpoint 1" if name == "first" else "checkpoint 2")
    assert "first" in session.run("diff", 1, 2).stdout


def test_hostile_names_and_lines_stay_text(world):
    terminal, session = start(world, size=(160, 30))
    session.sh(r"printf '\033]0;owned\007\342\200\256\tend\n' > $(printf 'a\033[2Jb\377')")
    screen = terminal.wait(r"A a\x1b[2Jb\xff", r"+\x1b]0;owned\x07\u202e", "ready>")
    assert {len(line) for line in screen.splitlines()[1:]} == {160}
    assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")


def test_hunks_are_coloured_compared_and_reverted_one_at_a_time(world):
    world.write("a.txt", LINES)
    world.git_init()
    terminal, session = start(world)
    world.write("a.txt", EDITED)
    terminal.wait("-line 3", "+line three")
    assert re.search(r"48;5;22m\+line .*48;5;28mthree", terminal.screen(styles=True))
    terminal.prefix("v")
    terminal.keys("s")
    terminal.wait(re.compile(r"3 -line 3 +│ +3 \+line three"))
    terminal.keys("]", "]", "r")
    wait_bar(terminal, "Revert hunk 2 of a.txt?")
    terminal.keys("y")
    wait_file(world, "a.txt", LINES.replace("line 3\n", "line three\n"))
    terminal.wait_gone("thirty-three")
    terminal.keys("A")
    wait_bar(terminal, "Nothing is staged")
    session.sh("echo agent >> a.txt; git add a.txt; git commit -qm 'Add a line'")
    terminal.wait("both", "+agent", "1 commit: Add a line")
    terminal.keys("R")
    wait_bar(terminal, "Revert the agent's changes to a.txt? Yours stay.")
    terminal.keys("y")
    wait_file(world, "a.txt", LINES.replace("line 3\n", "line three\n"))
    terminal.wait_gone("+agent")
    terminal.keys("q", "q")
    enter(terminal, "sed -i 's/line three/line tres/' a.txt")
    terminal.wait("has not been told what you reverted", "+line tres")
    world.write("a.txt", LINES.replace("line 3\n", "line drei\n"))
    terminal.prefix("v")
    terminal.wait("+line drei")
    terminal.keys("R")
    wait_bar(terminal, "Revert a.txt? Your own edits in it go too.")
    terminal.keys("y")
    wait_file(world, "a.txt", LINES)


def test_files_are_followed_searched_and_marked_as_reviewed(world):
    terminal, _ = start(world)
    for name in "src/a", "src/b", "top":
        world.write(name, f"text of {name}\n")
        terminal.wait(f"+text of {name}")
    terminal.prefix("v")
    terminal.keys("t", "/")
    enter(terminal, "of src/b")
    terminal.wait("+text of src/b", re.compile(r"src/ .*\n.* A a "))
    terminal.keys("Space")
    assert "A b" not in terminal.wait("1 file reviewed", "+text of top")
    world.write("src/b", "again\n")
    assert "+text of top" in terminal.wait("M b")
    terminal.keys("/")
    enter(terminal, "nowhere")
    wait_bar(terminal, "Not found: nowhere")


def test_the_base_is_any_checkpoint_or_any_two(world):
    terminal, session = start(world)
    ids = []
    for name in "first", "second":
        world.write(name, "x\n")
        ids.append(session.run("checkpoint", "-m", f"with {name}").stdout.strip())
    world.write("third", "x\n")
    command(terminal, f"base {ids[0]} {ids[1]}")
    screen = terminal.wait(f"checkpoint {ids[0]} to {ids[1]}", "A second")
    assert "A first" not in screen and "A third" not in screen
    terminal.keys("R")
    wait_bar(terminal, "Two checkpoints are being compared")
    terminal.keys("b", "/")
    enter(terminal, "with second")
    terminal.keys("Enter")
    assert "A second" not in terminal.wait(f"since checkpoint {ids[1]}", "A third")


def test_the_editor_opens_a_file_but_not_the_agents_link(world):
    canary = world.write(world.home / "canary", "untouched\n")
    editor = world.write(world.root / "edit", '#!/bin/sh\necho edited >> "$1"\n', 0o755)
    terminal, session = start(world, env={"EDITOR": editor})
    session.sh(f'ln -s {canary} link; echo x > "it\'s; plain"')
    terminal.wait("A link", "A it's; plain")
    terminal.prefix("v")
    terminal.keys("G", "e")
    wait_bar(terminal, "cannot edit link")
    terminal.keys("g", "e")
    terminal.wait("+edited")
    assert canary.read_text() == "untouched\n"
    session.run("edit", "it's; plain", env={"EDITOR": editor})
    assert world.read("it's; plain").count("edited") == 2
    for path in "link", "../canary":
        assert "cannot edit" in session.run("edit", path, env={"EDITOR": editor}, status=1).stderr


def test_no_key_runs_a_program_that_the_agent_put_on_the_path(world):
    world.write(world.home / "bin/edit", '#!/bin/sh\necho edited >> "$1"\n', 0o755)
    world.host("mkdir -p .venv/bin ~/more")
    search = f"{world.workspace}/.venv/bin:{world.home}/more:{world.home}/bin:{world.env['PATH']}"
    env = {"EDITOR": "edit", "PATH": search}
    terminal, session = start(world, "--rw", world.home / "more", env=env)
    session.sh(
        f"printf '#!/bin/sh\\ntouch {world.root}/planted' >/tmp/x; chmod +x /tmp/x; echo x >file\n"
        "for name in edit runc crun; do cp /tmp/x .venv/bin/$name; cp /tmp/x ~/more/$name; done"
    )
    terminal.wait("A file")
    terminal.prefix("v")
    terminal.keys("e")
    terminal.wait("+edited")
    terminal.prefix("m")
    terminal.wait(re.compile(r"rootless +(own|✗)"))
    assert not (world.root / "planted").exists()


def test_the_timeline_leads_to_a_preview_of_what_cannot_be_undone(world, serve):
    server = serve(tls=False)
    terminal, session = start(world, *server.options, "--allow", server.host)
    session.sh(f"curl -s {server.url} > fetched")
    terminal.prefix("t")
    terminal.wait(re.compile("net .*mock.test"), re.compile("checkpoint "))
    terminal.keys("G", "Enter")
    terminal.wait("to checkpoint 0 changes 1 file", re.compile("! .*mock.test"))
    terminal.keys("y")
    wait_file(world, "fetched", None)


def test_a_huge_line_and_many_files_leave_the_pane_usable(world):
    terminal, session = start(world)
    session.sh("seq 2100 | xargs touch; head -c 3000000 /dev/zero | tr '\\0' x > 0long")
    terminal.wait("2101 files", "101 more not shown")
    enter(terminal, "echo alive$((1+1))")
    terminal.wait("alive2")


def test_staged_changes_are_applied_by_hunk_merged_and_discarded(world):
    world.write("a.txt", LINES)
    world.write("clash", "old\n")
    terminal, session = start(world, "--staged")
    session.sh("sed -i 's/^line 3$/line three/; s/^line 33$/line thirty-three/' a.txt")
    assert " staged " in terminal.wait("not yet reviewed", "+line three").splitlines()[0]
    terminal.prefix("v")
    terminal.keys("]", "a")
    wait_bar(terminal, "Apply hunk 1 of a.txt to the real tree?")
    terminal.keys("y")
    wait_file(world, "a.txt", LINES.replace("line 3\n", "line three\n"))
    session.sh("echo theirs > clash")
    world.write("clash", "mine\n")
    terminal.wait("M clash")
    terminal.prefix("A")
    terminal.wait("Nothing was applied", "clash: the same lines")
    assert "thirty-three" not in world.read("a.txt") and world.read("clash") == "mine\n"
    command(terminal, "discard")
    terminal.keys("y", "q")
    terminal.wait("No changes")
    assert world.read("clash") == "mine\n"
