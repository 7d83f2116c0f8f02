"""Settings that cannot be honoured stop the start, and say why."""

import json

import pytest

SERVERS = "[mcp]\nfrom = .tool.json servers\n"


def refusal(world, *options, env=None):
    said = world.sh("touch ran", *options, env=env, status=125).stderr
    assert not (world.workspace / "ran").exists()
    return said


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[ui]\nmouse = perhaps", "neither true nor false"),
        ("[ui]\0", "not a text file"),
        ("[egress]\npublic-range = example.org", "no range of addresses"),
        ("[egress]\nproxy = http://proxy.test:port", "HOST[:PORT]"),
        ('[preset "loop"]\nrule = @loop\n[egress]\nallow = @loop', "includes itself"),
        ('[login "a"]\ntoken-url = auth.test', "no token endpoint"),
        ('[login "a"]\ntoken-url = auth.test/token', "needs a host"),
        ('[file "a.json"]\nset = alone', "a member and its value"),
        ("[mcp]\nfrom = .tool.json", "a file and a member"),
    ],
)
def test_a_bad_config(world, config, words):
    world.write(world.config / "config", config + "\n")
    assert words in refusal(world)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--allow", "a.test/x y"], "[METHOD ]HOST"),
        (["--allow", "GET a.test/x y"], "%20"),
        (["--allow", "a.test/x$/"], "can only end a path"),
        (["--allow", "a.test/" + "x" * 1100], "path is longer"),
        (["--allow", "a.test/" + "x" * 6000], "rule is longer"),
        (["--ro", "/"], "cannot be shown whole"),
        (["--host-command", "echo 'open"], "not closed"),
    ],
    ids=range(7),
)
def test_a_bad_option(world, options, words):
    assert words in refusal(world, *options)


def test_a_workspace_among_bellglass_own_files(world):
    inside = world.write(world.state / "work/file", "").parent
    assert "own files" in refusal(world, "-C", inside)


def test_a_state_directory_of_someone_elses(world):
    world.host("mkdir -p ~/state/bellglass; ln -s /usr ~/state/bellglass/sessions")
    assert "of your own" in refusal(world, env={"XDG_STATE_HOME": world.home / "state"})


def test_a_docker_socket_that_is_none(world):
    env = {"DOCKER_HOST": f"unix://{world.write(world.root / 'plain', '')}"}
    assert "no socket is at" in refusal(world, "--weaken", "docker-socket", env=env)


def test_a_certificate_that_is_cut_short(world, ca):
    cut = world.write(world.home / "cut.pem", ca.path.read_text()[:200])
    assert "cut short" in refusal(world, "--upstream-ca", cut)


def test_a_base_url_with_a_login(world):
    env = {"ANTHROPIC_API_KEY": "made-up-0123456789", "ANTHROPIC_BASE_URL": "https://a:pw@a.test"}
    said = refusal(world, "--profile=claude", env=env)
    assert "holds a login" in said and "pw@" not in said


@pytest.mark.parametrize(
    ("servers", "options", "words"),
    [
        ({f"s{n}": {"command": "cat"} for n in range(300)}, [], "more than"),
        ({"far": {"url": "https://a.test"}}, ["--host-mcp=far"], "no command to run"),
        ({"a/b": {"command": "cat"}}, ["--host-mcp=a/b"], "without a slash"),
    ],
    ids=range(3),
)
def test_mcp_servers_that_cannot_run(world, servers, options, words):
    world.write(world.config / "config", SERVERS)
    world.write(world.home / ".tool.json", json.dumps({"servers": servers}))
    assert words in refusal(world, *options)


def test_an_agents_config_that_is_no_json_is_named_and_stays_outside(world):
    world.write(world.config / "config", SERVERS)
    world.write(world.home / ".tool.json", '{"servers":\n{"token": made-up-canary')
    done = world.sh("cat ~/.tool.json; true")
    assert "line 2 is not valid JSON" in done.stderr and "canary" not in done.stdout + done.stderr
