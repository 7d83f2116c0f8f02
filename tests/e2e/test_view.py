"""What the sandbox sees of the host's files and variables."""

import ctypes
import socket

import pytest

CANARY = "canary-7f3a"


def program(world, path, script):
    return world.write(world.home / path, f"#!/bin/sh\n{script}\n", 0o755)


def with_path(world, *folders):
    return {"PATH": ":".join([*(str(world.home / f) for f in folders), world.env["PATH"]])}


def plant(world, *paths):
    for path in paths:
        world.write(world.home / path, CANARY)


def readable_in_home(world, *args, **options):
    return world.sh("grep -rs '' ~/ ; true", *args, **options).stdout


@pytest.mark.parametrize("where", ["home", "above", "/"])
def test_home_and_what_holds_it_are_refused(world, where):
    folder = {"home": world.home, "above": world.root}.get(where, where)
    assert "your home directory" in world.sh("true", "-C", folder, status=125).stderr
    assert world.json("ls") == []


def test_home_is_private_persistent_and_per_project(each_world):
    world = each_world
    plant(world, ".ssh/id_ed25519", ".cache/a", "other/notes")
    script = "mkdir -p ~/.cache && touch ~/.cache/b /tmp/a /var/tmp/a /dev/shm/a && mktemp"
    assert world.sh(script, env={"TMPDIR": world.root}).stdout.startswith("/tmp/")
    assert (
        world.sh("ls ~/.cache | grep -x b; ls /var/tmp /dev/shm | grep -x a; true").stdout == "b\n"
    )
    assert CANARY not in readable_in_home(world)
    assert not (world.home / ".cache/b").exists()
    world.sh("! test -e ~/.cache/b", "-C", world.home / "other")
    world.sh('test "$(getent passwd "$(id -u)" | cut -d: -f6)" = "$HOME"')


def test_a_home_that_is_spelled_through_a_link(world):
    program(world, "bin/tool", "echo ran")
    world.host(f"ln -s home {world.root}/alias")
    env = {"HOME": world.root / "alias", "PATH": f"{world.root}/alias/bin:/usr/bin:/bin"}
    assert world.sh("tool", env=env).stdout == "ran\n"


def test_environment_is_an_allow_list(world):
    env = {"DEPLOY_TOKEN": CANARY, "SSH_AUTH_SOCK": CANARY, "TZ": "UTC", "WANTED": "a b"}
    seen = world.sh("env", "--env", "WANTED", "--env", "SET=x=y", env=env).stdout.splitlines()
    assert CANARY not in str(seen)
    assert {"TZ=UTC", "WANTED=a b", "SET=x=y", f"HOME={world.home}"} <= set(seen)
    assert "NAME=VALUE" in world.sh("true", "--env", "a b", status=125).stderr


def test_toolchains_run_without_their_parents(each_world):
    world = each_world
    node = ".nvm/versions/node/v22"
    program(world, f"{node}/lib/node_modules/agent/cli", "cat $(dirname $(realpath $0))/data")
    world.write(world.home / node / "lib/node_modules/agent/data", "nvm\n")
    program(world, ".pyenv/shims/snake", "exec ~/.pyenv/libexec/pyenv")
    program(world, ".pyenv/libexec/pyenv", "exec ~/.pyenv/versions/3/bin/snake")
    program(world, ".pyenv/versions/3/bin/snake", "echo pyenv")
    program(world, ".cargo/bin/rustup", "cat ~/.rustup/toolchains/stable/name")
    world.write(world.home / ".rustup/toolchains/stable/name", "rustup\n")
    program(world, ".local/share/pipx/venvs/t/bin/tool", "cat ~/.local/share/pipx/venvs/t/lib/x")
    world.write(world.home / ".local/share/pipx/venvs/t/lib/x", "pipx\n")
    program(world, ".local/share/mise/shims/gem", "exec ~/.local/share/mise/installs/r/bin/gem")
    program(world, ".local/share/mise/installs/r/bin/gem", "echo mise")
    world.host(
        f"cd; mkdir {node}/bin .local/bin; ln -s ../lib/node_modules/agent/cli {node}/bin/agent;"
        "ln -s ~/.local/share/pipx/venvs/t/bin/tool .local/bin/"
    )
    plant(world, ".cargo/credentials.toml", ".local/share/app/token", f"{node}/etc/npmrc")
    folders = [f"{node}/bin", ".pyenv/shims", ".cargo/bin", ".local/bin", ".local/share/mise/shims"]
    env = with_path(world, *folders, "", ".local", ".cargo")
    done = world.sh("agent; snake; rustup; tool; gem; ! touch ~/.cargo/bin/x", env=env)
    assert done.stdout.split() == ["nvm", "pyenv", "rustup", "pipx", "mise"]
    assert CANARY not in readable_in_home(world, env=env)


def test_a_command_given_by_path_runs_without_its_neighbours(world):
    tool = program(world, "Downloads/agent", "ls ~/Downloads")
    plant(world, "Downloads/taxes")
    assert world.run(tool).stdout == "agent\n"


def test_a_script_gets_its_interpreter_or_the_path_to_grant(world):
    world.host("/usr/bin/python3 -m venv --without-pip ~/env")
    script = f"#!{world.home}/env/bin/python\nimport sys; print(sys.prefix)"
    tool = world.write(world.home / "tool", script, 0o755)
    assert world.run(tool).stdout == f"{world.home}/env\n"
    world.host("ln -s ~/tool linked")
    assert f"--ro {tool}" in world.run("./linked", status=None).stderr


def test_links_that_an_agent_made_choose_no_mount(world):
    program(world, "private/bin/tool", "true")
    plant(world, "private/lib/notes", "private/bin/notes")
    world.sh("mkdir -p tools/bin; ln -s ~/private/bin/tool tools/bin/; ln -s ~/private/bin linked")
    env = with_path(world, "project/tools/bin", "project/linked")
    assert CANARY not in readable_in_home(world, env=env)
    world.host("mkdir ~/other")
    assert CANARY not in readable_in_home(world, "-C", world.home / "other", env=env)
    assert "a link that an agent" in world.sh("true", "--ro", "linked", status=125).stderr


def test_what_an_agent_left_in_the_home_cannot_redirect_a_mount(world):
    program(world, ".cargo/bin/tool", "echo ran")
    world.sh("ln -s /etc ~/.cargo")
    assert (
        world.sh("tool; ! test -e /etc/bin", env=with_path(world, ".cargo/bin")).stdout == "ran\n"
    )


def test_ro_rw_and_hide(each_world):
    world = each_world
    world.write(world.home / "docs/a", "shown\n")
    plant(world, "docs/private", "out/.keep", "project/deep/keys/k")
    options = ["--ro", "../docs", "--rw", "~/out", "--hide", "~/docs/private", "--hide=deep/keys"]
    script = "cat ~/docs/* deep/keys/*; ! touch ~/docs/b && ! mv deep moved && touch ~/out/made"
    assert world.sh(script, *options).stdout == "shown\n"
    assert (world.home / "out/made").stat().st_uid == world.uid
    assert "No such file" in world.sh("true", "--hide", "typo", status=125).stderr
    assert "holds the workspace" in world.sh("true", "--hide", "..", status=125).stderr
    assert "cannot be enforced" in world.sh("true", "--row=process", *options, status=125).stderr


def test_own_directories_are_masked_under_every_mount(world):
    world.write(world.home / ".config/app", "shown\n")
    script = (
        "cat ~/.config/app; ls -A ~/.local/state/bellglass;"
        "! (mkdir -p ~/.config/bellglass && echo x > ~/.config/bellglass/config)"
    )
    assert world.sh(script, "--rw", "~/.config", "--ro", "~/.local").stdout == "shown\n"
    assert not (world.config / "config").exists()
    assert "own files" in world.sh("true", "--ro", world.state / "sessions", status=125).stderr


def test_sockets_are_masked_unless_they_are_named(world):
    paths = [world.home / "shown/a/b/s", world.home / "bin/s", world.workspace / "a/s"]
    servers = [socket.socket(socket.AF_UNIX) for _ in paths]
    for server, path in zip(servers, paths, strict=True):
        world.host(f"mkdir -p {path.parent}")
        server.bind(str(path))
        server.listen()
        path.chmod(0o777)
    script = "; ".join(f"test -S {path} && echo {i}" for i, path in enumerate(paths)) + "; true"
    env = with_path(world, "bin")
    assert world.sh(script, "--ro", "~/shown", env=env).stdout == ""
    assert world.sh(script, "--ro", paths[0], env=env).stdout == "0\n"
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{paths[2]}')"
    for named in (["--ro", paths[2]], ["--rw", paths[2].parent], []):
        world.run(*named, "--", "python3", "-c", connect, status=0 if named else 1)
    for server in servers:
        server.close()


@pytest.mark.skipif(ctypes.CDLL(None).syscall(444, 0, 0, 1) < 9, reason="needs Landlock 9")
@pytest.mark.parametrize("option", ["--ro", "--rw"])
def test_a_socket_that_appears_later_is_reached_only_with_rw(world, option):
    world.host("mkdir ~/shown")
    world.write(world.config / "config", "[dotenv]\nskip = shown/*\n")
    session, path = world.start(option, "~/shown"), world.home / "shown/s"
    with socket.create_server(str(path), family=socket.AF_UNIX):
        path.chmod(0o777)
        connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
        done = session.run("exec", "--", "python3", "-c", connect, status=int(option == "--ro"))
    assert ("PermissionError" in done.stderr) == (option == "--ro")


def test_a_second_name_for_the_workspace_leads_through_its_guard(world):
    world.write("app/.env", f"API_TOKEN={CANARY}-0123456789abcdefghij\n")
    world.write(world.home / "shared/keys", f"API_TOKEN={CANARY}-9876543210abcdefghij\n")
    world.write(world.config / "config", "[dotenv]\nfile = ~/shared/keys\n")
    world.host("ln -s project/app ~/app")
    options = ["--ro", "~/app", "--ro", "~/shared"]
    shown = world.sh("cat ~/app/.env app/.env ~/shared/keys; ! touch app/new", *options).stdout
    assert shown.count("API_TOKEN=") == 3 and CANARY not in shown


def test_instructions_are_present_and_the_login_is_not(world):
    world.write(world.home / ".claude/CLAUDE.md", "be brief\n")
    world.write(world.home / "dotfiles/review/SKILL.md", "review\n")
    world.host("mkdir ~/.claude/skills; ln -s ~/dotfiles/review ~/.claude/skills/")
    plant(world, ".claude/.credentials.json", "dotfiles/netrc")
    script = "cat ~/.claude/CLAUDE.md ~/.claude/skills/*/*; touch ~/.claude/own"
    assert world.sh(script, "--profile=claude").stdout == "be brief\nreview\n"
    assert CANARY not in readable_in_home(world, "--profile=claude")
