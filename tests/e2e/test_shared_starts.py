"""What shared staged trees have in common with the store and with one another."""

import os
import signal
import time

from harness import Session
from test_checkpoints import fsck
from test_shared import SECRET, UNTOUCHED, changed, folder, upper_files

LARGE = "cksum .git/objects/pack/*.pack .git/text big; tail -c +8888888 .git/objects/*/*.pack|cksum"


def large_files(session):
    """By suffix, the inodes of those beside the manifest."""
    beside = (folder(session) / "staged.lower").iterdir()
    return sorted((p.suffix, p.stat().st_ino) for p in beside if p.stat().st_size > 8 << 20)


def test_starts_share_large_files_and_each_sees_the_tree_of_its_time(world):
    world.write("d/f", "1\n")
    world.write("d/.env", f"API_KEY={SECRET}\n")
    world.write(".gitignore", ".env\nbig\n")
    world.host("head -c 9M /dev/urandom > noise; chmod 750 d; mkdir node_modules")
    world.git_init()
    world.host("git rm -q noise; git repack -adq; seq 1300000 | tee .git/text > big")
    world.write("node_modules/dep", "dep\n")
    world.sh("true")  # Its stat cache knows nothing of node_modules.
    real, sums = world.host(UNTOUCHED), world.host(LARGE)

    def start():
        names = world.run("run", "-n", 3, "--", "sleep", "infinity").stdout.split()
        return [Session(world, name) for name in names]

    early = start()
    assert world.host(UNTOUCHED) == real
    # Git's pack is read where checkpoints have it. The two that compress are copied, once.
    packs = {path.stat().st_ino for path in world.state.glob("stores/*/objects/pack/*.pack")}
    kept = large_files(early[0])
    assert [suffix for suffix, _ in kept] == ["", "", ".pack"] and kept[2][1] in packs
    world.write("d/f", "2\n")
    late = start()

    world.host("chmod u+w .git/objects/pack/*; for f in .git/objects/pack/*; do echo > $f; done")
    world.run("gc", "--keep", "0")
    for session in early + late:
        assert large_files(session)[:2] == kept[:2] and upper_files(session) == ["d/.env"]
        seen = session.sh("cat d/f node_modules/dep; stat -c %a d; cat d/.env").stdout
        assert seen.startswith(f"{1 if session in early else 2}\ndep\n750\n") and SECRET not in seen
    for session in (early[-1], late[-1]):
        assert session.sh(f"git fsck >&2; {LARGE}").stdout == sums and changed(session) == []
    late[-1].sh("rm -f .git/objects/pack/* .git/text")
    late[-1].run("rollback", 0, "--yes")
    assert late[-1].sh(LARGE).stdout == sums
    fsck(world)


def test_a_crash_in_the_first_rename_of_a_directory_loses_nothing(world):
    world.host("mkdir -p a/d; cd a/d; seq 1500 | xargs touch")
    session = world.start("--staged")
    upper = folder(session) / "staged/a"
    forge = "import os; os.setxattr('.', 'user.bellglass.moving', b'mx/a')"
    assert "not supported" in session.sh(f'python3 -c "{forge}"', status=1).stderr
    session.sh("echo work > a/d/1")
    (server,) = (p for p, name in session.processes().items() if name == "bellglass-fileserver")
    mover = session.spawn("mv a/d a/e")
    deadline = time.monotonic() + 60
    while mover.poll() is None and not any(upper.glob("d.moving-*/*")):
        assert time.monotonic() < deadline
    os.kill(server, signal.SIGKILL)
    mover.wait()
    seen = session.sh("ls a; ls a/* | wc -l; cat a/*/1").stdout
    assert seen in ("d\n1500\nwork\n", "e\n1500\nwork\n")
