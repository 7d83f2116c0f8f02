"""`make install`, the man pages and the completions."""

import os
import shutil
import subprocess

import pytest
from harness import BUILD, SOURCE
from wire_servers import REAL, granted


def make(*args):
    environment = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}
    # -o: the build is what the other tests are running, and must not be redone under them.
    command = ["make", "-s", "-o", "all", f"BUILD={BUILD}", *args]
    subprocess.run(command, cwd=SOURCE, env=environment, check=True, umask=0o022)


def test_an_installed_copy_runs_from_anywhere_and_uninstalls_cleanly(world):
    staged = world.root / "stage dir"
    make("install", f"DESTDIR={staged}", "PREFIX=/opt/bg")
    moved = shutil.copytree(staged / "opt/bg", world.root / "moved")
    world.program = moved / "bin/bellglass"
    assert "the key is good" in world.run("demo", "--row", "confined", timeout=180).stdout
    assert "checkpoint" in world.run("keys", "--keymap", "tmux").stdout
    assert (moved / "share/man/man1/bellglass.1").read_text().startswith(".TH BELLGLASS 1")
    make("uninstall", f"DESTDIR={staged}", "PREFIX=/opt/bg")
    assert [path for path in staged.rglob("*") if not path.is_dir()] == []


@pytest.mark.slow
@pytest.mark.parametrize("route", ["clone", "package"])
def test_a_clone_and_the_package_do_the_main_job_without_their_source(
    world, serve, tmp_path, route
):
    clone, placed = tmp_path / "clone", world.root / "installed"
    subprocess.run(["git", "clone", "-q", SOURCE.as_uri(), clone], check=True)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "SANITIZE"))}
    script = {
        "clone": f'make -s -j"$(nproc)" install PREFIX={placed}/usr',
        "package": f"make -s deb && dpkg-deb --extract build/*.deb {placed}",
    }
    subprocess.run(["sh", "-ec", script[route]], cwd=clone, env=environment, check=True)
    shutil.rmtree(clone)
    world.program, server = placed / "usr/bin/bellglass", serve()
    world.write("notes", "mine\n")
    options, env = granted(server)
    world.sh(f'curl -fsS -H "Authorization: Bearer $TOKEN" {server.url} >>notes', *options, env=env)
    assert server.requests[0].headers["Authorization"] == f"Bearer {REAL}"
    assert "+hello from mock.test" in world.run("diff").stdout
    world.run("rollback", 0, "--yes")
    assert world.read("notes") == "mine\n"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ([], ["--row ROW", "--host NAME", "BELLGLASS_SSH", "vault add", "(rollback)"]),
        (["config"], ["egress.allow = RULE"]),
    ],
)
def test_the_man_pages_come_from_the_tables_and_render_cleanly(world, page, expected):
    roff = world.run("manual", *page).stdout
    shown = world.call(["groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n"], input=roff)
    assert shown.stderr == ""
    assert [text for text in expected if text not in shown.stdout] == []


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["rollb"], [":programs", "rollback"]),
        (["--row", "conf"], ["confined"]),
        (["--headless", "--unanswered", ""], ["hold", "deny", "allow"]),
        (["vault", "pa"], ["passwd"]),
        (["attach", "pro"], ["project"]),
        (["log", "project", "--j"], ["--json"]),
        (["resume", "project", "--row", "proc"], ["process"]),
        (["claude", "--"], [":files"]),
        (["--host", "dev", "--row", "conf"], ["confined"]),
        (["--host", "dev", "attach", "pro"], []),
    ],
)
def test_completion_knows_subcommands_options_values_and_sessions(world, words, expected):
    world.sh("true")
    assert world.run("complete", "--", *words).stdout.split() == expected


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", ". {}/bellglass.bash"),
        ("zsh -f", "fpath=({} $fpath); autoload -U compinit; compinit -uD"),
        ("fish --no-config", "source {}/bellglass.fish"),
    ],
)
def test_tab_completes_in_each_shell(world, shell, setup):
    folder = world.program.parent
    terminal = world.terminal(shell.split(), env={"PATH": f"{folder}:{world.env['PATH']}"})
    terminal.type(setup.format(folder / "source/share/completions") + "; expr 40 + 2\r")
    terminal.wait("\n42\n")
    terminal.type("bellglass --row conf\t")
    terminal.wait("bellglass --row confined")


def test_a_client_without_its_supervisor_names_what_is_missing(world):
    world.program = shutil.copy(world.program, world.root / "alone")
    assert "bellglass-supervisor is missing" in world.run("true", status=125).stderr
    assert world.sessions() == []


def test_doctor_misses_a_helper_program(world):
    world.program = shutil.copy(world.program, world.root / "bellglass")
    for helper in BUILD.glob("bellglass-*"):
        if helper.name != "bellglass-gate":
            (world.root / helper.name).symlink_to(helper)
    assert "bellglass-gate is missing" in world.run("doctor", status=1).stdout


@pytest.mark.parametrize("program", ["bellglass", "bellglass-supervisor"])
def test_the_libraries_of_the_helpers_are_not_loaded_by_their_starters(program):
    """Each would add milliseconds to every start, and parsers to a process that has no jail."""
    loaded = subprocess.check_output(["ldd", BUILD / program], text=True)
    theirs = ["git2", "ssl", "crypto", "vterm", "fuse3", "nghttp2", "archive"]
    assert "libjansson." in loaded
    assert [name for name in theirs if f"lib{name}." in loaded] == []
