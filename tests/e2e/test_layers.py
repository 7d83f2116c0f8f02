"""The writable layer that a project keeps over an image."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import SOURCE
from images import tar
from rows import only, world_of

PROGRAMS = "sh cat ls rm mkdir chown stat mv"
APT = "apt-get dpkg dpkg-deb dpkg-split tar diff ldconfig start-stop-daemon /usr/lib/apt/methods/"
ACCOUNTS = "root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/:/bin/false\nweb:x:33:33::/:/bin/false\n"
IDS = Path("/etc/subuid").exists() and shutil.which("newuidmap")
needs_ids = pytest.mark.skipif(not IDS, reason="needs newuidmap and subordinate ids")


@functools.cache
def root_of(names):
    """A tar of a root filesystem with the host's programs of these names."""
    found = [shutil.which(n, path="/usr/bin:/usr/sbin") or n for n in names.split()]
    programs = [p for n in found for p in (Path(n).glob("[hsc]*") if n.endswith("/") else [n])]
    words = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    paths = {*map(str, programs), *(w for w in words.split() if w[0] == "/" and w[-1] != ":")}
    files = {path[1:]: Path(path).read_bytes() for path in sorted(paths)}
    files["bin/sh"] = files["usr/bin/sh"]
    files |= {"etc/passwd": ACCOUNTS, "srv/old": "old", "srv/tree/old": "old"}
    if "apt-get" in names:
        files |= {str(p)[1:]: p.read_bytes() for p in Path("/usr/share/dpkg").glob("*table")}
        folders = "etc/apt/apt.conf.d etc/apt/preferences.d var/log/apt var/cache/apt"
        folders += " var/lib/apt/lists var/lib/dpkg/info var/lib/dpkg/updates"
        files |= {folder: {"type": b"5"} for folder in folders.split()}
        files["var/lib/dpkg/status"] = ""
        files["etc/apt/sources.list"] = "deb [trusted=yes] http://mock.test/ ./\n"
    return tar(files)


def image(world, names=PROGRAMS):
    world.run("image", "import", world.write(world.home / "i.tar", root_of(names)), "--name", "it")
    return "--image", "it"


def repository(world):
    """{path: bytes} of an apt repository with one package, which adds an account."""
    control = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: T\nDescription: d\n"
    postinst = """#!/bin/sh -e
        { cat /etc/passwd; echo greet:x:107:107::/:/bin/false; } >/etc/passwd+
        mv /etc/passwd+ /etc/passwd; mkdir /var/lib/greet; chown greet /var/lib/greet"""
    world.write("p/DEBIAN/control", control)
    world.write("p/DEBIAN/postinst", postinst, 0o755)
    world.write("p/usr/bin/greet", "#!/bin/sh\necho hello\n", 0o755)
    world.write("p/usr/bin/armed", "", 0o4755)
    digest = world.host("dpkg-deb -Zgzip --root-owner-group -b p p.deb >&2; sha256sum p.deb")[:64]
    deb = (world.workspace / "p.deb").read_bytes()
    index = f"{control}Filename: p.deb\nSize: {len(deb)}\nSHA256: {digest}\n"
    return {"p.deb": deb, "Packages": index.encode()}


def slow(case):
    return pytest.param(*case.values, id=case.id, marks=[*case.marks, pytest.mark.slow])


@needs_ids
@pytest.mark.parametrize("case", [*only("rootless", "container"), *map(slow, only("gvisor"))])
def test_an_installed_package_lasts_until_a_reset(program, serve, case):
    row, who = case
    with world_of(program, who) as world:
        files = repository(world)

        def respond(handler, request):
            body = files.get(request.path.split("/")[-1])
            handler.reply(body or b"", 200 if body else 404)

        server = serve(tls=False, respond=respond)
        options = ("--row", row.name, *image(world, f"{PROGRAMS} {APT}"))
        install = "apt-get update && apt-get install -y greet && chown web:33 /srv/old"
        world.sh(install, *options, *server.options, "--allow", "mock.test")
        done = world.sh("greet; stat -c %u:%g /var/lib/greet /srv/old; echo ~root", *options)
        assert done.stdout == f"hello\n107:0\n33:33\n{world.home}\n"
        script = "stat -c %a /usr/bin/armed; cd $0; : >f; chmod 4755 f"
        out = world.write(world.home / "out/file", "").parent
        for place, more in (world.workspace, ()), (out, ("--rw", out)):
            done = world.run(
                "--headless", *options, *more, "--", "sh", "-c", script, place, status=None
            )
            assert done.stdout == "4755\n" and not (place / "f").stat().st_mode & 0o6000
        world.run("image", "reset")
        assert list(world.state.glob("layers/*")) == []
        world.sh("greet", *options, status=127)


@needs_ids
@pytest.mark.parametrize("case", [case for case in only("rootless") if "user" in case.id])
def test_no_other_id_can_own_a_file_of_a_synced_copy(program, case):
    with world_of(program, case[1]) as world:
        options = ("--row", "rootless", "--transport", "synced", *image(world))
        done = world.sh("echo work >new; chown web new", *options, status=1)
        assert "--transport served" in done.stderr and world.read("new") == "work\n"


@needs_ids
@pytest.mark.parametrize("case", [case for case in only("rootless") if "user" in case.id])
def test_a_session_is_removed_whoever_owns_the_files_in_its_home(program, case):
    with world_of(program, case[1]) as world:
        world.write(world.config / "config", "[home]\nkeep = .kept\n")
        session = world.start("--row", "rootless", *image(world), command=["cat"])
        session.sh("mkdir ~/unpacked; echo >~/unpacked/file; chown -R web ~/unpacked")
        assert list(world.state.glob("sessions/*/home/unpacked"))
        session.run("stop")
        session.run("rm")
        assert list(world.state.glob("sessions/*")) == []


def test_removals_and_replacements_last_too(each_world):
    options = image(each_world)
    for script in [
        "mkdir /new /swap; echo 1 >/new/a; echo 1 >/new/b; echo 1 >/srv/old",
        "rm -r /new/a /srv/old /srv/tree /swap; mkdir /srv/tree; echo 2 >/swap; echo >/srv/tree/a",
        "rm /srv/tree/a; echo 3 >/srv/tree/b",
    ]:
        each_world.sh(script, "--env", "LC_ALL=C", *options)
    done = each_world.sh("cat /swap; ls /new /srv /srv/tree", *options)
    assert done.stdout.split() == "2 /new: b /srv: tree /srv/tree: b".split()


def test_a_second_session_reads_the_layer_and_never_writes_it(world):
    options = image(world)
    world.sh("echo earlier >/a", *options)
    first = world.start(*options, command=["cat"])
    first.sh("echo first >/b")
    second = world.sh("cat /a; rm /a; ! test -e /b && echo second >/b", *options)
    assert second.stdout == "earlier\n" and "will not be kept" in second.stderr
    assert "stop it first" in world.run("image", "reset", status=1).stderr
    first.run("stop")
    assert world.sh("cat /a /b", *options).stdout == "earlier\nfirst\n"


def test_a_layer_is_one_projects_and_can_be_turned_off(world):
    options = image(world)
    world.sh("echo >/mark", *options)
    other = world.write(world.home / "other/file", "").parent
    world.sh("test -e /mark", *options, cwd=other, status=1)
    world.write(world.config / "config", "[sandbox]\nkeep-layer = false\n")
    world.sh("test -e /mark", *options, status=1)


def test_layer_version_1_opens_and_a_newer_one_is_refused(world):
    options = image(world)
    world.sh("echo kept >/mark", *options)
    [record] = world.state.glob("layers/*/*/layer.json")
    record.write_text((SOURCE / "tests/fixtures/images/layer-v1.json").read_text())
    assert world.sh("cat /mark", *options).stdout == "kept\n"
    record.write_text('{"version": 2}')
    assert "newer" in world.sh("true", *options, status=125).stderr


MACHINES = [case for case in only("qemu-disk", "qemu-virtiofs") if "user" in case.id]
CHANGES = """set -e; echo kept >/mark; chown web:33 /mark; rm /srv/old; ln -s /mark /link
    rm -r /srv/tree; mkdir /srv/tree; echo new >/srv/tree/new; truncate -s 1T /srv/tree/holes
    cat /etc/passwd >/etc/passwd+; mv /etc/passwd+ /etc/passwd"""
LOOK = "cat /link; stat -c %U:%g /mark; ls /srv /srv/tree; stat -c %s /srv/tree/holes"


@pytest.mark.parametrize("case", [*MACHINES[:1], *map(slow, MACHINES[1:])])
def test_a_virtual_machine_keeps_its_layer(program, case):
    row, who = case
    seen = f"kept\nweb:33\n/srv:\ntree\n\n/srv/tree:\nholes\nnew\n{1 << 40}\n"
    with world_of(program, who) as world:
        options = ("--row", row.name, *image(world, f"{PROGRAMS} ln truncate"))
        world.sh(CHANGES, *options, timeout=200)
        [archive] = world.state.glob("layers/*/*/upper/archive")
        written = archive.stat().st_mtime_ns
        assert world.sh(LOOK, *options, timeout=200).stdout == seen
        assert archive.stat().st_mtime_ns == written


@pytest.mark.slow
@pytest.mark.parametrize("case", MACHINES[:1])
def test_a_machines_layer_of_version_1_opens_and_a_damaged_one_is_refused(program, case):
    row, who = case
    first = (SOURCE / "tests/fixtures/images/layer-archive-v1").read_bytes()
    with world_of(program, who) as world:
        options = ("--row", row.name, *image(world))
        session = world.start(*options, command=("sh", "-c", "read -r line"))
        session.sh("echo packed-at-hibernation >/new")
        session.run("hibernate")
        [archive] = world.state.glob("layers/*/*/upper/archive")
        assert b"packed-at-hibernation" in archive.read_bytes()
        assert session.sh("cat /new").stdout == "packed-at-hibernation\n"
        session.run("stop")
        archive.write_bytes(first)
        assert world.sh("cat /link", *options, timeout=200).stdout == "kept\n"
        for damaged in first[:-50], first.replace(b"srv/tree/new", b"srv/../../ne"):
            archive.write_bytes(damaged)
            assert "image reset" in world.sh("true", *options, status=125, timeout=200).stderr
