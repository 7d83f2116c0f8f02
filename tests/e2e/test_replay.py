"""A program inside that watches the workspace hears of the host's edits."""

import pytest
from rows import only, world_of

# Prints each event's name and mask, until a name that is "stop".
WATCHER = """import ctypes, os, struct
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
for folder in b".", b"src":
    libc.inotify_add_watch(fd, folder, 0x3ce)
print("watching", flush=True)
while True:
    events = os.read(fd, 65536)
    while events:
        _, mask, _, size = struct.unpack_from("iIII", events)
        print(events[16:16 + size].rstrip(b"\\0").decode() or ".", hex(mask), flush=True)
        events = events[16 + size:]"""
SHARING = [case for case in only("confined", "gvisor", "qemu-virtiofs") if "user" in case.id]


@pytest.mark.parametrize("transport", ["served", "synced"])
@pytest.mark.parametrize("case", SHARING)
def test_a_watcher_inside_hears_of_host_edits_which_stay_as_they_were(program, case, transport):
    row, who = case
    with world_of(program, who) as world:
        for name in "edited", "saved", "removed":
            world.write(f"src/{name}", "base\n")
        world.write("watcher.py", WATCHER)
        session = world.start("--row", row.name, "--transport", transport)
        watcher = session.spawn("cat src/* > /dev/null; exec timeout 60 python3 -S watcher.py")
        assert watcher.stdout.readline() == "watching\n"

        def hear(*names):
            while (line := watcher.stdout.readline()).split()[0] not in names:
                print(line)
            print(line)

        world.host("rm src/removed")
        hear("removed", "src")
        world.host("echo edit >> src/edited")
        hear("edited")
        world.host("echo save > new; mv new src/saved")
        hear("saved")
        world.host("echo new > src/made")
        hear("made")
        show = "cat src/*; stat -c '%n %Y' src/*"
        assert session.sh(show).stdout == world.host(show)
        assert world.host("find . -mtime +1; cat src/*") == "base\nedit\nnew\nsave\n"
        assert int(session.sh("stat -c %Y src").stdout) > 10**9


def test_a_host_edit_beside_a_held_write_holds_up_no_command(world):
    world.git_init()
    session = world.start("--transport", "served", "--unanswered", "hold")
    writer = session.spawn("git config core.fsmonitor true")
    (request,) = session.wait_pending()
    world.host("touch .git/note .git/config")
    for _ in range(3):
        assert session.sh("echo alive").stdout == "alive\n"
    session.run("approve", request["id"])
    assert writer.wait() == 0
