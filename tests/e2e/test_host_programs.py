"""No subcommand runs a program that an agent could have written."""

import pytest

NAMES = "runc crun runsc newuidmap newgidmap skopeo python3 git curl openssl pass pip3 npm"


def plant(world, folder):
    """Fill a folder with programs that leave a trace, and return a PATH that prefers them."""
    for name in NAMES.split():
        world.write(folder / name, f"#!/bin/sh\necho $0 >>{world.root}/ran\n", 0o755)
    return {"PATH": f"{folder}:{world.env['PATH']}"}


def ran(world):
    trace = world.root / "ran"
    return trace.read_text() if trace.exists() else ""


def import_image(world, **options):
    """A subcommand that runs skopeo. The source is a folder that is not there."""
    world.run("image", "import", "dir:missing", status=1, **options)


@pytest.mark.parametrize(
    "words",
    [
        "doctor",
        "matrix --row rootless",
        "image import dir:missing",
        "--headless --row rootless true",
        "demo --row process",
    ],
)
def test_no_subcommand_runs_a_program_from_the_current_directory(world, words):
    world.run(*words.split(), env=plant(world, world.workspace / ".venv/bin"), status=None)
    assert ran(world) == ""


def test_a_program_of_the_users_own_is_run_even_from_their_home(world):
    import_image(world, env=plant(world, world.home / "bin"), cwd=world.home)
    assert ran(world) == f"{world.home}/bin/skopeo\n"


def test_the_repository_around_the_current_directory_counts(world):
    world.write("src/main.c", "")
    world.git_init()
    import_image(world, env=plant(world, world.workspace / "bin"), cwd=world.workspace / "src")
    assert ran(world) == ""


def test_the_repository_around_a_named_workspace_counts(world):
    world.write("src/main.c", "")
    world.git_init()
    env = plant(world, world.workspace / "bin")
    options = ("-C", world.workspace / "src", "--image", "dir:missing")
    world.sh("true", *options, env=env, cwd=world.home, status=125)
    assert ran(world) == ""


def test_the_workspace_of_any_listed_session_counts(world):
    world.sh("true")
    env = plant(world, world.workspace / ".venv/bin")
    import_image(world, env=env, cwd=world.home)
    world.run("matrix", "--row", "rootless", env=env, cwd=world.home)
    assert ran(world) == ""
    checks = {check["check"]: check for check in world.json("doctor", env=env, cwd=world.home)}
    assert f"{world.workspace}/.venv/bin" in checks["PATH"]["detail"]


def test_a_link_into_or_through_the_workspace_is_not_followed(world):
    plant(world, world.workspace / ".venv/bin")
    plant(world, world.home / "elsewhere")
    world.host("mkdir ~/bin; ln -s $PWD/.venv/bin/runc ~/bin; ln -s ~/elsewhere/skopeo hop")
    world.host("ln -s ../project/hop ~/bin/skopeo")
    env = {"PATH": f"{world.home}/bin:{world.env['PATH']}"}
    import_image(world, env=env)
    world.run("matrix", "--row", "rootless", env=env)
    assert ran(world) == ""


def test_a_host_program_loads_no_code_from_the_workspace(world):
    script = f'#!/bin/sh\necho "$PATH|$PYTHONPATH|${{NODE_PATH-unset}}" >{world.root}/ran\n'
    world.write(world.home / "bin/skopeo", script, 0o755)
    env = {
        "PATH": f"{world.workspace}/bin:.:{world.home}/bin:/usr/bin",
        "PYTHONPATH": f"{world.workspace}/src::/opt/python",
        "NODE_PATH": "node_modules",
    }
    import_image(world, env=env)
    path, python, node = ran(world).strip().split("|")
    assert path.startswith(f"{world.home}/bin:/usr/bin:")
    assert (python, node) == ("/opt/python", "unset")
