"""Everyday commands give the same result inside as bare, with no option set."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from everyday import COMMANDS, FILES, INSTALL, MEANT, PACKAGE_COMMANDS, TOKENS, VARIABLES
from harness import SOURCE
from rows import ROOT, only, world_of

ROWS = [case for case in only("confined", "rootless", "gvisor") if case.values[0][1] == "user"]
HABITS = 'umask 027; ulimit -S -n 1000 -s 4096 -c 0; exec "$@"'
SEARCH = "env; find -L ~ /run -type f -size -64k -exec cat {} +; git config -l"


def furnish(world):
    for name, text in FILES.items():
        mode = 0o755 if text.startswith("#!") else None
        world.write(world.home / name, text.replace("HOME", str(world.home)), mode)
    world.host(INSTALL, cwd=world.home)
    world.env |= {name: value.replace("~", str(world.home)) for name, value in VARIABLES.items()}


def results(world, commands, *runner):
    """{command: (output, status)}, from one shell."""
    script = "".join(f"(eval {shlex.quote(c)}) 2>&1; printf '\\0%s\\0' $?\n" for c in commands)
    done = world.call(["bash", "-c", HABITS, "-", *runner, "bash", "-c", script], timeout=400)
    parts = done.stdout.split("\0")
    return dict(zip(commands, zip(parts[:-1:2], parts[1::2], strict=True), strict=True))


def both(world, row, commands):
    """The results bare and inside, each from the same workspace."""
    world.host("cp -a project ../pristine", cwd=world.home)
    search = f"({SEARCH}) | tr -d '\\0'"
    inside = results(world, [*commands, search], world.program, "--row", row.name)
    seen, _ = inside.pop(search)
    assert "say hello" in seen and [name for name, t in TOKENS.items() if t in seen] == []
    world.host("rm -rf project; mv ../pristine project", cwd=world.home)
    bare = results(world, commands)
    assert [(c, got) for c, got in bare.items() if got[1] != "0" or not got[0]] == []
    return bare, inside


def differences(bare, inside, commands):
    return "".join(
        f"\n$ {c}\n  bare:   {bare[c]}\n  inside: {inside[c]}"
        for c in commands
        if bare[c] != inside[c]
    )


@pytest.mark.parametrize("case", ROWS)
def test_everyday_commands_give_the_same_result_inside(program, case):
    row, who = case
    commands = COMMANDS + [c for _, *some in MEANT.values() for c in some]
    meant = [c for rows, *some in MEANT.values() if row.name in rows for c in some]
    with world_of(program, who) as world:
        furnish(world)
        bare, inside = both(world, row, commands)
    found = differences(bare, inside, [c for c in commands if c not in meant])
    assert not found, found
    # Newer releases of gVisor do more, and an ordinary user's tests are in a user namespace.
    if ROOT and row.name != "gvisor":
        assert [c for c in meant if bare[c] == inside[c]] == []


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("npm", "rustc"))), reason="needs npm and cargo")
@pytest.mark.parametrize("case", ROWS)
def test_package_tools_give_the_same_result_inside(program, case):
    row, who = case
    rust = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    with world_of(program, who) as world:
        furnish(world)
        world.write(world.home / "bin/cargo", Path(rust, "bin/cargo").read_bytes(), 0o755)
        found = differences(*both(world, row, PACKAGE_COMMANDS), PACKAGE_COMMANDS)
    assert not found, found


def test_the_reference_gives_each_difference_that_is_meant():
    page = (SOURCE / "docs/reference/sandbox.md").read_text()
    table = page.partition("## What differs from outside")[2].partition("\n## ")[0]
    reasons = [line.split("|")[1].strip() for line in table.splitlines() if line.startswith("| ")]
    assert reasons[1:] == list(MEANT)


def test_a_build_variable_that_is_held_back_is_named(world):
    env = {"CFLAGS": "-O3", "CPPFLAGS": VARIABLES["CPPFLAGS"], "NODE_OPTIONS": "--require /x.js"}
    script = 'echo "$CFLAGS,$CPPFLAGS,$NODE_OPTIONS"'
    done = world.sh(script, env=env)
    assert done.stdout == "-O3,,\n" and TOKENS["flag"] not in done.stderr
    assert "--env CPPFLAGS" in done.stderr and "--env NODE_OPTIONS" in done.stderr
    done = world.sh(script, "--env", "NODE_OPTIONS", "--env", "CPPFLAGS=-DA", env=env)
    assert done.stdout == "-O3,-DA,--require /x.js\n" and "--env" not in done.stderr


def test_a_search_path_does_not_show_another_project(world):
    for name in ("other/.env", "sdk/lib/a"):
        world.write(world.home / name, f"{name}\n")
    dirs = f"{world.home}/other:{world.home}/sdk/lib"
    env = {"LD_LIBRARY_PATH": dirs, "PYTHONPATH": dirs}
    assert world.sh("cat ~/other/.env ~/sdk/lib/a", env=env, status=1).stdout == "sdk/lib/a\n"


@pytest.mark.skipif(not ROOT, reason="only root can give a test an /etc/hosts of its own")
@pytest.mark.parametrize("each_world", ["root"], indirect=True)
def test_names_for_the_loopback_are_kept_unless_a_rule_has_them(each_world):
    text = "127.0.1.1\tapp.test api.test # old.test\r\n10.0.0.1 nas.test\n::1 six.test\n"
    hosts = each_world.write(each_world.root / "hosts", text)
    mounted = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', hosts]
    run = [each_world.program, "--allow", "api.test:8080", "grep", "[.]test", "/etc/hosts"]
    assert each_world.call(mounted + run).stdout == "127.0.1.1 app.test\n::1 six.test\n"
