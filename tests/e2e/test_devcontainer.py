"""A workspace's devcontainer.json."""

import json

import pytest
from terminals import wait_file
from test_layers import image
from test_ports import free_port

FILE = ".devcontainer/devcontainer.json"


def trust(world, members):
    world.write(FILE, members if isinstance(members, str) else json.dumps(members))
    return world.run("trust").stdout


def test_it_supplies_the_image_variables_ports_and_commands(world):
    image(world)
    port = free_port()
    said = trust(
        world,
        """\ufeff// As editors write it.\r
        { "image": "it", /* "image": "other", */ "forwardPorts": [PORT, "db:5432",],
          "containerEnv": {"URL": "http://a//b,}", "WHERE": "${containerWorkspaceFolderBasename}"},
          "remoteEnv": {"PATH": "/own:${containerEnv:PATH}", "KEY": "${localEnv:KEY:none}"},
          "postCreateCommand": {"a": "echo post >>log", "b": ["sh", "-c", "echo 'b c' >>log"]},
          "onCreateCommand": "echo on >>log", "postStartCommand": "echo start >>log",
          "initializeCommand": "touch on-the-host", "mounts": ["source=/,target=/host,type=bind"],
        }""".replace("PORT", str(port)),
    )
    assert "${localEnv} in remoteEnv, the port db:5432, initializeCommand, mounts." in said
    script = "echo $URL $WHERE $KEY ${PATH%%/usr*}; cat /srv/old; ! test -e /host"
    done = world.sh(script, env={"KEY": "secret"})
    assert done.stdout == "http://a//b,} project none /own:\nold" and "supported" not in done.stderr
    assert world.sh("echo $URL", "--env", "URL=mine").stdout == "mine\n"
    assert world.read("log") == "on\npost\nb c\nstart\nstart\n"
    world.run("image", "reset")
    session = world.start(command=["sh", "-c", "cat"])
    assert session.json("ports") == [{"kind": "publish", "host_port": port, "port": port}]
    wait_file(world, "log", lambda log: log.count(b"on\n") == 2)
    assert not (world.workspace / "on-the-host").exists()


def test_it_counts_only_as_it_was_trusted(world):
    world.write(FILE, '{"containerEnv": {"A": "1"}}')
    assert world.sh("echo $A").stdout == "\n"
    world.run("trust")
    assert world.sh(f"echo $A; echo >>{FILE}").stdout == "1\n"
    done = world.sh("echo $A")
    assert done.stdout == "\n" and "has changed" in done.stderr
    for undo in ("--revoke", "--no-devcontainer"):
        world.run("trust")
        world.run("trust", undo)
        assert world.sh("echo $A").stdout == "\n"


def test_the_advice_to_trust_names_each_file_that_would_be_trusted(world):
    world.write(FILE, "{}")
    assert "devcontainer" not in world.sh("true").stderr
    world.write(".bellglass", "")
    said = world.sh("true").stderr
    assert ".bellglass is ignored" in said and "devcontainer.json is ignored" in said


def test_nothing_in_it_runs_on_the_host(world):
    trust(world, {"containerEnv": {"A": "1"}, "postStartCommand": "touch ran"})
    done = world.sh("echo $A", "--row", "process")
    assert done.stdout == "\n" and "no effect" in done.stderr
    assert not (world.workspace / "ran").exists()


def test_a_failed_command_stops_the_start_and_is_tried_again(world):
    trust(world, {"postCreateCommand": "test -e ready"})
    done = world.sh("echo agent", status=125)
    assert done.stdout == "" and "failed with status 1" in done.stderr
    world.write("ready", "")
    assert world.sh("rm ready").returncode == world.sh("true").returncode == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        *((f'{{"image": "{x}"}}', "registry reference") for x in ["/", "~/a", "a.tar", "dir:a"]),
        ('{"image": "${localWorkspaceFolder}"}', "registry reference"),
        ('{\n"image" "a"}', "devcontainer.json:2"),
        ('{"forwardPorts": [70000]}', "forwardPorts"),
        ('{"postStartCommand": 1}', "must be a string"),
    ],
)
def test_what_is_wrong_in_it_is_refused_by_name(world, text, words):
    world.write(FILE, text)
    assert words in world.run("trust", status=1).stderr
    assert world.json("config") == []
