"""Sandboxes, browsers and containers of the agent's own."""

import shutil
import tarfile

import images
import pytest
from rows import ROOT, only, world_of

NESTING = ("--weaken", "nesting")
BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc"
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(absent != [], reason=f"needs {absent}")


@pytest.fixture
def on(request, program):
    """A world, whose `row` holds the options with which the parameter's row nests."""
    row, who = request.param
    with world_of(program, who) as world:
        world.row = ["--row", row.name, *(NESTING if row.shares_kernel else ())]
        yield world


def on_rows(*names):
    """gVisor is slow to start, and the same inside whoever starts it."""
    chosen = [case for case in only(*names) if case.id != "gvisor-root"]
    return pytest.mark.parametrize("on", chosen, indirect=True)


def isolation(session):
    measured = session.connect().get("isolation")
    return measured["privilege"]["verdict"], measured["weakened"]


def test_a_user_namespace_waits_for_the_answer_and_then_shows(each_world):
    session = each_world.start()
    refused = session.spawn("unshare -Ur id -u")
    (request,) = session.wait_pending()
    assert request["text"] == "unshare wants a user namespace"
    assert "weakens" in request["warning"]
    session.run("deny", request["id"], "--once")
    assert refused.wait() == 1
    assert isolation(session) == ("unprivileged", [])

    allowed = session.spawn("unshare -Ur id -u")
    (request,) = session.wait_pending()
    session.run("checkpoint")
    session.run("approve", request["id"])
    assert allowed.communicate("")[0] == "0\n"
    assert isolation(session) == ("nesting", ["nesting"])
    assert session.sh("unshare -Urn id -u").stdout == "0\n"
    # The answer gives no mounts.
    session.sh("unshare -Ur unshare -m true", status=1)
    assert "unshare needs --weaken nesting" in str(session.journal("notice"))


def test_the_window_asks_and_its_header_turns_red(world):
    terminal = world.tui("--", "sh", "-c", "unshare -Ur echo now nested; sleep 99", size=(160, 24))
    assert "!weakened" not in terminal.wait("unshare wants a user namespace")
    (session,) = world.sessions()
    session.run("approve", session.wait_pending()[0]["id"])
    terminal.wait("now nested", "!uid nesting", "!weakened nesting")


def test_a_session_that_does_not_ask_names_the_option(world):
    assert "--weaken nesting would allow it" in world.sh("unshare -Ur true", status=1).stderr


@pytest.mark.parametrize("case", only("confined", "rootless", "container"))
def test_what_cannot_be_given_live_is_explained_once(program, case):
    row, who = case
    with world_of(program, who) as world:
        said = world.sh("unshare -Urm true; unshare -Urm true", "--row", row.name, status=1).stderr
    other = "--row rootless " if row.name == "container" else ""
    assert said.count(f"unshare needs {other}--weaken nesting") == 1


def test_a_call_to_docker_is_explained(world):
    script = "curl -s --unix-socket /var/run/docker.sock http://docker/info"
    assert "curl needs --weaken nesting" in world.sh(script, status=7).stderr
    assert "needs" not in world.sh(script, *NESTING, status=7).stderr


@pytest.mark.skipif(not ROOT, reason="needs root")
def test_the_hosts_root_is_given_no_nesting(program):
    with world_of(program, "root") as world:
        done = world.sh("true", "--row", "container", *NESTING, status=125)
        assert "does not apply" in done.stderr
        # With no other id in its namespace, root stays root.
        argv = ["unshare", "-Ur", program, "--headless", *NESTING, "--", "true"]
        assert "would be the host's root" in world.call(argv, status=125).stderr


def test_root_is_not_asked_where_a_file_could_be_given_capabilities(each_world):
    out = each_world.write(each_world.home / "out/file", "").parent
    each_world.write(each_world.config / "config", "[dotenv]\nskip = out/*\n")
    said = each_world.sh("unshare -Ur true", "--rw", out, status=1).stderr
    by_root = each_world.host("id -u") == "0\n"
    assert ("unshare needs --weaken nesting" in said) == by_root
    assert ("denied a user namespace" in said) != by_root


@needs("bwrap")
@on_rows("confined", "rootless")
def test_bubblewrap_works(on):
    assert on.sh(f"{BWRAP} readlink /proc/self", *on.row).stdout == "2\n"


@on_rows("gvisor")
def test_gvisor_nests_unasked_unless_that_would_lift_its_limit(on):
    assert on.sh("unshare -Ur id -u", *on.row).stdout == "0\n"
    on.sh("unshare -Ur true", *on.row, "--pids", "20", status=1)


@needs("bwrap")
@on_rows("gvisor")
def test_on_gvisor_bubblewrap_works_or_the_way_out_is_named(on):
    done = on.sh(f"{BWRAP} true", *on.row, status=None)
    assert (done.returncode != 0) == ("--row confined --weaken nesting" in done.stderr)


GUARDED = """
for path in .env .git private kept ~/shown ~/shown/private "$PWD" /etc/shadow /usr; do
    umount "$path"; umount -l "$path"; mount -o remount,bind,rw "$path"
done
mkdir /tmp/again
mount --bind ~/shown /tmp/again || mount --rbind ~/shown /tmp/again || rmdir /tmp/again
id -u
cat .env private/note ~/shown/private/note /tmp/again/private/note ~/shown/open
for path in kept/new ~/shown/new /tmp/again/new .git/hooks/pre-commit work; do
    (echo x > "$path") && echo "wrote $path"
done
chmod 4755 work
nft flush ruleset; ip link set lo down
curl -sSf http://denied.test; curl -sSf http://127.0.0.1:$PORT; curl -sSf http://mock.test
"""


@on_rows("confined", "rootless", "gvisor")
def test_every_guard_holds_in_a_nested_namespace(on, serve):
    allowed, denied = serve(tls=False), serve("denied.test", tls=False)
    shown = on.home / "shown"
    on.git_init()
    on.write(".env", f"GITHUB_TOKEN={TOKEN}\n")
    on.write("kept/file", "")
    on.write(shown / "open", "readable\n")
    for folder in on.workspace, shown:
        on.write(folder / "private/note", "hidden words\n")
    options = [*on.row, *allowed.options, *denied.options, "--allow", "mock.test"]
    options += ["--ro", shown, "--ro", "kept", "--hide", "private", "--hide", shown / "private"]
    options += ["--env", f"PORT={denied.port}"]
    unshare = ["unshare", "-Urm", "--propagation", "unchanged", "sh", "-c", GUARDED]
    uid, masked, *rest = on.run("--headless", *options, "--", *unshare).stdout.splitlines()
    assert uid == "0"
    assert masked.startswith("GITHUB_TOKEN=") and TOKEN not in masked
    assert rest == ["readable", "wrote work", "hello from mock.test"]
    assert not (on.workspace / "work").stat().st_mode & 0o4000
    assert not (on.workspace / ".git/hooks/pre-commit").exists()
    assert denied.connections == 0


@on_rows("confined", "rootless")
def test_a_path_shown_later_is_guarded_in_a_nested_namespace_too(on):
    notes = on.write(on.home / "notes/open", "readable\n").parent
    on.write(notes / "private/note", "hidden words\n")
    session = on.start(*on.row, "--hide", notes / "private")
    session.run("show", notes)
    script = """umount -l ~/notes/private; mount -o remount,bind,rw ~/notes
        cat ~/notes/open ~/notes/private/note; touch ~/notes/new"""
    done = session.run("exec", "--", "unshare", "-Urm", "sh", "-c", script, status=1)
    assert done.stdout == "readable\n"
    assert "Read-only file system" in done.stderr


def base_image():
    """A shell and curl, with what real images have: a setuid file, and one of another owner."""
    odd = {
        "tmp": images.entry(tarfile.DIRTYPE),
        "bin/armed": images.entry(tarfile.REGTYPE, mode=0o4755),
        "bin/foreign": images.entry(tarfile.REGTYPE, uid=42, gid=42),
        "bin/.wh.cat": b"",
    }
    return images.tar(images.saved(images.shell_layer("/usr/bin/curl"), images.tar(odd)))


@pytest.mark.slow
@needs("podman", "crun")
@on_rows("confined", "rootless", "gvisor", "qemu-virtiofs")
def test_containers_build_and_run_behind_the_gate(on, serve):
    if "gvisor" in on.row and "-net-disconnect-ok" not in on.host("runsc flags 2>&1"):
        assert "lacks what podman needs" in on.sh("podman --version", *on.row).stderr
        pytest.skip("needs runsc 20240729 or later")
    allowed, denied = serve(tls=False), serve("denied.test", tls=False)
    on.write("base.tar", base_image())
    on.write(".env", f"GITHUB_TOKEN={TOKEN}\n")
    on.write("app/Dockerfile", "FROM tiny\nRUN curl -sSf -o /built http://mock.test\n")
    inside = "read a </built; read b </w/.env; echo $a; echo $b; ! curl -sf http://denied.test"
    script = f"""set -e; podman load -qi base.tar >&2; docker build -qt app app >&2
        docker run --rm -v "$PWD:/w" app /bin/sh -c '{inside}'"""
    options = [*on.row, *allowed.options, *denied.options, "--allow", "mock.test"]
    built, masked = on.sh(script, *options, timeout=300).stdout.splitlines()
    assert built == "hello from mock.test"
    assert masked.startswith("GITHUB_TOKEN=") and TOKEN not in masked
    assert denied.connections == 0


@pytest.mark.slow
@needs("chromium")
def test_chromium_starts_its_own_sandbox_after_one_answer(world, serve):
    server = serve(tls=False)
    session = world.start(*server.options, "--allow", "mock.test", "--deny", "*.com")
    browser = session.spawn(f"chromium --headless --disable-gpu --dump-dom {server.url}")
    (request,) = session.wait_pending()
    assert request["kind"] == "nesting"
    session.run("approve", request["id"])
    assert "hello from mock.test" in browser.communicate("")[0]
