"""The vault, and secrets on their way through a session."""

import base64
import hashlib
import json
import os
import re
import shlex
from pathlib import Path

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import SOURCE, wait_until

CURL = "curl -sS -m 25"
VALUE = "made-up-value-0123456789"
OTHER = "ghp_MadeUp0123456789abcdefghijklmnopqrst"
BEARER = f'{CURL} -H "Authorization: Bearer $TOKEN"'


class Vault:
    """The committed vault: its entry `example` puts VALUE in TOKEN for mock.test."""

    def __init__(self, world):
        self.world = world
        stored = (SOURCE / "tests/fixtures/vault/1").read_bytes()
        self.path = world.write(world.home / ".local/share/bellglass/vault", stored, 0o600)
        self.open = self.passphrase("fixture")

    def passphrase(self, text):
        path = self.world.write(self.world.home / f"passphrase-{text}", text + "\n")
        return {"BELLGLASS_PASSPHRASE_FILE": path}

    def add(self, name, *args, value=OTHER, **options):
        return self.world.run("vault", "add", name, *args, input=value, **options)


@pytest.fixture
def vault(world):
    return Vault(world)


def credentials(server, header="authorization"):
    return [request.headers[header] for request in server.requests]


def agent(world, script):
    """A script that gets Claude Code's profile, by its name."""
    return world.write("claude", f"#!/bin/sh\n{script}\n", 0o755)


def assert_stored_nowhere(world, value):
    forms = [value.encode(), value.encode().hex().encode()]
    forms += [base64.b64encode(b"x" * n + value.encode())[4:-4] for n in range(3)]
    for path in world.home.rglob("*"):
        if path.is_file() and path.stat().st_size:
            assert not any(form in path.read_bytes() for form in forms), path


def test_entries_are_added_listed_and_removed_while_locked(each_world):
    world = each_world
    assert "vault init" in world.run("vault", "ls", status=1).stderr
    assert "BELLGLASS_PASSPHRASE_FILE" in world.run("vault", "init", status=1).stderr
    env = {"BELLGLASS_PASSPHRASE_FILE": world.write(world.home / "p", "open sesame")}
    world.run("vault", "init", env=env)
    assert "already" in world.run("vault", "init", env=env, status=1).stderr

    add = ["vault", "add", "gh", "--env", "GH_TOKEN", "--host", "A.test", "--host", "b.test:8443"]
    world.run(*add, input=f"\ufeff{OTHER}\r\n")
    assert "--replace" in world.run(*add, input=OTHER, status=1).stderr
    (entry,) = world.json("vault", "ls")
    assert (entry["env"], entry["hosts"]) == ("GH_TOKEN", ["a.test", "b.test:8443"])
    assert re.fullmatch(r"ghp_\w{36}", entry["placeholder"])
    assert (world.home / ".local/share/bellglass/vault").stat().st_mode & 0o777 == 0o600
    assert_stored_nowhere(world, OTHER)
    assert "did you mean 'gh'" in world.run("vault", "rm", "gk", status=1).stderr
    world.run("vault", "rm", "gh")
    assert world.json("vault", "ls") == []


@pytest.mark.parametrize(
    ("args", "value", "words"),
    [
        (["--host", "a.test"], OTHER, "--env"),
        (["--env", "T"], OTHER, "--host"),
        (["--env", "T", "--host", "*.com"], OTHER, "anyone"),
        (["--env", f"T={OTHER}", "--host", "a.test"], OTHER, "no variable's name"),
        (["--env", "T", "--host", "a.test", OTHER], "", "standard input"),
        (["--env", "T", "--host", "a.test"], " \n", "empty"),
        (["--env", "T", "--host", "a.test"], f"{OTHER}\r\nX: y", "several lines"),
        (["--env", "T", "--host", "a.test"], "x" * 40000, "longer"),
        (["--env", "T", "--host", "a.test", "--command", "exit 3"], "", "status 3"),
        (["--env", "T", "--host", "a.test", "--command", "true"], "", "printed nothing"),
        (["--env", "T", "--host", "a.test", "--header", "X: y"], OTHER, "no header's name"),
        (["--env", "T", "--host", "a.test"], "made\0up", "NUL"),
        (["--env", "T", "--host", "a.test", "--in", "cookie"], OTHER, "query or body"),
        (["--env", "T", "--host", "a.test", "--set", "ALONE"], OTHER, "VAR=VALUE"),
        (["--env", "T", "--reveal-only", "--in", "body"], OTHER, "swapped nowhere"),
    ],
    ids=range(15),
)
def test_a_bad_entry_changes_nothing(vault, args, value, words):
    before = vault.path.read_bytes()
    done = vault.add("new", *args, value=value, status=None)
    assert done.returncode in (1, 2)
    assert words in done.stderr
    assert OTHER not in done.stderr
    assert vault.path.read_bytes() == before


def test_a_failed_write_leaves_the_vault_whole(world, vault):
    before = vault.path.read_bytes()
    add = f"trap '' XFSZ; ulimit -f 1; {world.program} vault add new --env T --host a.test"
    assert "too large" in world.call(["sh", "-c", add], input=OTHER, status=1).stderr
    assert vault.path.read_bytes() == before
    assert sorted(os.listdir(vault.path.parent)) == ["vault", "vault.lock"]


def test_writers_at_once_lose_nothing(world, vault):
    add = f"echo {OTHER} | {world.program} vault add n$n --env T --host a.test"
    world.host(f"for n in $(seq 8); do {add} & done; wait")
    assert len(world.json("vault", "ls")) == 9


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: text.replace('"passes": 3', '"passes": 4'), "its key"),
        (lambda text: text.replace("mock.test", "evil.test"), "vault rm example"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer"),
        (lambda text: text.replace('"version": 1,', ""), "no version"),
        (lambda text: text.replace('"entries"', '"entires"'), "list of entries"),
    ],
    ids=["cut", "key", "entry", "newer", "unversioned", "empty"],
)
def test_a_damaged_vault_is_named_and_left_alone(world, vault, change, words):
    damaged = change(vault.path.read_text())
    vault.path.write_text(damaged)
    assert words in vault.add("new", "--env", "T", "--host", "a.test", status=1).stderr
    assert words in world.sh("touch ran", "--secret", "example", status=125).stderr
    assert vault.path.read_text() == damaged
    assert not (world.workspace / "ran").exists()


def test_a_public_key_that_was_swapped_is_noticed_at_the_next_unlock(world, vault):
    stored = json.loads(vault.path.read_text())
    key = {**stored["key"], "public": base64.b64encode(bytes(range(32))).decode()}
    del key["check"]
    text = json.dumps(key, sort_keys=True, separators=(",", ":")).encode()
    key["check"] = base64.b64encode(hashlib.blake2b(text, digest_size=16).digest()).decode()
    vault.path.write_text(json.dumps({**stored, "key": key}))
    done = world.sh("true", "--grant", "example", env=vault.open, status=125)
    assert "public key was replaced" in done.stderr


def test_a_vault_needs_a_passphrase_that_is_text(world):
    for text, words in ("\n", "empty"), ("a\0b\n", "NUL"):
        env = {"BELLGLASS_PASSPHRASE_FILE": world.write(world.home / "words", text)}
        assert words in world.run("vault", "init", env=env, status=1).stderr
    assert not (world.home / ".local/share/bellglass/vault").exists()


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("one\r", "two\r", "differ"), ("one\x03", "", "cancelled"), ("x" * 5000 + "\r", "", "longer")],
    ids=["mistyped", "cancelled", "long"],
)
def test_a_passphrase_that_was_not_typed_whole_makes_no_vault(world, first, second, words):
    terminal = world.tui("vault", "init")
    terminal.wait("New vault passphrase:")
    for start in range(0, len(first), 1000):
        terminal.type(first[start : start + 1000])
    if second:
        terminal.wait("Once more:")
        terminal.type(second)
    terminal.wait(words, "[exit 1]")
    assert not (world.home / ".local/share/bellglass/vault").exists()


def test_offers_that_contradict_each_other_stop_the_start(world, vault):
    def refusal(*options):
        return world.sh("true", *options, env={**vault.open, "TOKEN": OTHER}, status=125).stderr

    vault.add("rival", "--env", "TOKEN", "--host", "a.test")
    assert "both go in TOKEN" in refusal("--secret", "example", "--secret", "rival")
    assert "use --grant example" in refusal("--secret", "example", "--grant", "TOKEN@a.test")
    assert "cannot name" in vault.add("a b", "--env", "T", "--host", "a.test", status=None).stderr


def test_passwd_keeps_the_entries(world, vault, serve):
    server = serve()
    run = [f"{BEARER} {server.url}", *server.options, "--grant", "example"]
    world.run("vault", "passwd", env=vault.open, input="fresh\n")
    assert "wrong passphrase" in world.sh(*run, env=vault.open, status=125).stderr
    assert "BELLGLASS_PASSPHRASE_FILE" in world.sh(*run, status=125).stderr
    done = world.sh(*run, env=vault.passphrase("fresh"))
    assert credentials(server) == [f"Bearer {VALUE}"]
    assert "secrets used: example at mock.test x1" in done.stderr


def test_prompts_show_nothing_of_what_is_typed(world, serve):
    server = serve()
    run = f"{world.program} --headless {shlex.join(server.options)} --grant t -- sh -c"
    script = f"""{world.program} vault init && {world.program} vault add t --env TOKEN \\
        --host mock.test && {run} '{BEARER} {server.url}'"""
    terminal = world.terminal(["sh", "-c", script])
    for prompt, typed in [
        ("New vault passphrase:", "sesame"),
        ("Once more:", "sesamx\x7fe"),
        ("Value of t", VALUE),
        ("Vault passphrase:", "wrong"),
        ("Try again:", "sesame"),
    ]:
        terminal.wait(prompt)
        terminal.type(typed + "\r")
    screen = terminal.wait("hello", "[exit 0]")
    assert "sesam" not in screen
    assert VALUE not in screen
    assert credentials(server) == [f"Bearer {VALUE}"]


def test_first_use_is_a_request_of_its_own(world, vault, serve):
    server = serve()
    session = world.start(*server.options, "--secret", "example")
    client = session.spawn(f"{BEARER} {server.url}")
    (net,) = session.wait_pending()
    session.run("approve", net["id"])
    (use,) = session.wait_pending()
    assert (net["kind"], use["kind"], use["secret"]) == ("net", "secret", "example")

    assert session.connect().call("approve", id=use["id"])["need"] == "passphrase"
    wrong = session.run("approve", use["id"], env=vault.passphrase("wrong"), status=1)
    assert "wrong passphrase" in wrong.stderr
    assert (len(session.json("pending")), server.requests) == (1, [])

    session.run("approve", use["id"], env=vault.open)
    assert "hello" in client.communicate(timeout=30)[0]
    session.sh(f'{CURL} -u "x:$TOKEN" {server.url}')
    basic = base64.b64encode(f"x:{VALUE}".encode()).decode()
    assert credentials(server) == [f"Bearer {VALUE}", f"Basic {basic}"]
    assert [e["verdict"] for e in session.journal("secret")] == ["allowed"] * 2
    assert_stored_nowhere(world, VALUE)


def test_a_grant_for_once_or_for_a_path_goes_no_further(world, vault, serve):
    server = serve()
    session = world.start(*server.options, "--secret", "example", "--allow", "mock.test")

    def use(path, *answer):
        client = session.spawn(f"{BEARER} {server.url}{path}")
        session.run(answer[0], session.wait_pending()[0]["id"], *answer[1:], env=vault.open)
        return client.communicate(timeout=30)[0]

    assert "hello" in use("/a", "approve", "--once")
    assert "hello" in use("/b/1", "approve", "--only", "GET /b")
    assert "hello" in session.sh(f"{BEARER} {server.url}/b/2").stdout
    assert "the secret example: the user denied it" in use("/c", "deny")
    assert [request.path for request in server.requests] == ["/a", "/b/1", "/b/2"]


def test_an_entry_can_be_limited_to_a_path(world, vault, serve):
    server = serve()
    vault.add("narrow", "--env", "TOKEN", "--host", "GET mock.test/ok")
    script = f"{BEARER} {server.url}/ok {server.url}/other"
    options = [*server.options, "--allow", "mock.test", "--grant", "narrow"]
    assert "limited to other" in world.sh(script, *options, env=vault.open).stdout
    assert credentials(server) == [f"Bearer {OTHER}"]


def test_unanswered_allow_gives_no_secret(world, vault, serve):
    server = serve()
    options = [*server.options, "--secret", "example", "--unanswered", "allow"]
    done = world.sh(f"{BEARER} {server.url}", *options, env=vault.open)
    assert "--grant example would allow it" in done.stderr
    assert server.requests == []


def test_always_still_needs_the_passphrase(world, vault, serve):
    server = serve()
    options = [*server.options, "--secret", "example", "--allow", "mock.test"]
    for answer in (["--always"], []):
        session = world.start(*options)
        client = session.spawn(f"{BEARER} {server.url}")
        session.run("approve", session.wait_pending()[0]["id"], *answer, env=vault.open)
        assert "hello" in client.communicate(timeout=30)[0]
    assert "hello" in world.sh(f"{BEARER} {server.url}", *options, env=vault.open).stdout


def test_git_offers_the_secret_to_its_own_host_alone(world, serve):
    def challenge(handler, request):
        handler.reply("", 401, {"WWW-Authenticate": 'Basic realm="git"'})

    own, other = serve(respond=challenge), serve("other.test", respond=challenge)
    options = [*own.options, *other.options, "--allow", "other.test", "--grant", "TOKEN@mock.test"]
    script = f"git ls-remote {own.url}/r; git ls-remote {other.url}/r"
    world.sh(script, *options, env={"TOKEN": VALUE}, status=128)
    basic = base64.b64encode(f"x-access-token:{VALUE}".encode()).decode()
    assert (credentials(own)[-1], credentials(other)) == (f"Basic {basic}", [None])


def test_a_placeholder_sent_elsewhere_is_flagged(world, serve):
    other = serve("other.test", tls=False)
    options = [*other.options, "--allow", "other.test", "--grant", "TOKEN@mock.test"]
    done = world.sh(f"echo $TOKEN; {BEARER} {other.url}", *options, env={"TOKEN": VALUE})
    placeholder = done.stdout.split()[0]
    assert (len(placeholder), credentials(other)) == (len(VALUE), [f"Bearer {placeholder}"])
    assert placeholder != VALUE
    assert "placeholder of TOKEN went to other.test:80" in done.stderr
    assert world.sh("echo $TOKEN", *options, env={"TOKEN": VALUE}).stdout.strip() == placeholder
    assert "TOKEN is not set" in world.sh("true", *options, status=125).stderr


def test_a_value_that_the_agent_found_stays_out_of_the_journal(world):
    script = f"read key; {CURL} -H x:$key http://mock.test/$key; {CURL} http://other.test"
    world.sh(script, "--grant", "TOKEN@a.test", env={"TOKEN": VALUE}, input=VALUE + "\n")
    assert ["command" in entry for entry in world.sessions()[0].journal("net")] == [False, True]
    assert_stored_nowhere(world, VALUE)


def test_a_profiles_key_needs_no_set_up(each_world, serve):
    world, server = each_world, serve("api.anthropic.com")
    claude = agent(world, f'env; {CURL} -H "x-api-key: $ANTHROPIC_API_KEY" {server.url}')
    done = world.run("--headless", *server.options, claude, env={"ANTHROPIC_API_KEY": VALUE})
    assert credentials(server, "x-api-key") == [VALUE]
    assert VALUE not in done.stdout
    assert "ANTHROPIC_API_KEY" not in world.run("--headless", *server.options, claude).stdout

    session = world.start(*server.options, command=[claude], env={"ANTHROPIC_API_KEY": VALUE})
    (request,) = session.wait_pending()
    assert (request["kind"], request["secret"]) == ("secret", "anthropic")
    session.run("approve", request["id"])
    session.run("wait")
    assert_stored_nowhere(world, VALUE)


@pytest.mark.parametrize("row", ["confined", "process"])
def test_base_urls_are_followed(world, serve, row):
    local, remote, plain = serve(tls=False), serve("llm.test"), serve("lan.test", tls=False)
    claude = agent(world, f'{CURL} -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/m')

    def run(url):
        env = {"ANTHROPIC_API_KEY": VALUE, "ANTHROPIC_BASE_URL": url}
        return world.run(
            "--headless", "--row", row, *remote.options, *plain.options, claude, env=env
        )

    for server, url in [(local, f"http://127.0.0.1:{local.port}"), (remote, remote.url)]:
        run(f"{url}/v1")
        assert [(r.path, r.headers["x-api-key"]) for r in server.requests] == [("/v1/m", VALUE)]
    assert "only the placeholder" in run("http://lan.test").stderr
    assert credentials(plain, "x-api-key") not in ([], [VALUE])


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if line.split()[1].startswith("rw") and end - start < 1 << 26:
                memory.seek(start)
                yield memory.read(end - start)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can read a jailed process's memory")
def test_only_the_supervisor_holds_an_unapproved_key(world):
    claude = agent(world, "exec sleep infinity")
    session = world.start(command=[claude], env={"ANTHROPIC_API_KEY": VALUE})
    copies = {
        name: sum(region.count(VALUE.encode()) for region in memory_of(pid))
        for pid, name in session.processes().items()
    }
    # AddressSanitizer reads the environment into memory of its own before main.
    spare = b"__asan_init" in world.program.read_bytes()
    # One copy is the broker's, and one is among the variables that are kept for waking.
    assert {name: n - spare for name, n in copies.items() if n > spare} == {
        "bellglass-supervisor": 2
    }


def test_a_command_gives_the_value_once_approved(world, vault, serve):
    server = serve()
    source = world.write(world.home / "token", f"{OTHER}\nnotes\n")
    vault.add("cmd", "--env", "TOKEN", "--host", "mock.test", "--command", f"cat {source}")
    session = world.start(*server.options, "--grant", "cmd", env=vault.open)
    source.unlink()
    assert "its command ended with status 1" in session.sh(f"{BEARER} {server.url}").stdout
    world.write(source, "rotated-and-shorter")
    assert "hello" in session.sh(f"{BEARER} {server.url}").stdout
    assert credentials(server) == ["Bearer rotated-and-shorter"]


def test_reveal_needs_approval_and_is_marked(world, vault):
    vault.add("db", "--env", "PGPASSWORD", "--reveal-only")
    assert "--grant db" in world.sh("true", "--reveal", "db", env=vault.open, status=125).stderr
    assert "--reveal" in world.sh("true", "--secret", "db", status=125).stderr

    session = world.start("--reveal", "db", "--grant", "db", "--unanswered=deny", env=vault.open)
    assert session.sh("echo $PGPASSWORD").stdout.strip() == OTHER
    assert session.connect().get("egress")["exposed"] == ["db"]
    session.sh(f"{CURL} -u x:$PGPASSWORD http://mock.test/$PGPASSWORD")
    assert session.journal("net")
    assert_stored_nowhere(world, OTHER)

    terminal = world.tui("--headless", "--reveal", "db", "printenv", "PGPASSWORD", env=vault.open)
    terminal.wait("real value of db?")
    terminal.type("y\r")
    terminal.wait(OTHER, "exposed")


def test_the_passphrase_file_is_hidden_inside(world):
    env = {"BELLGLASS_PASSPHRASE_FILE": world.write("passphrase", "sesame")}
    assert "sesame" not in world.sh("cat passphrase; env", env=env).stdout


def test_the_keyring_unlocks_until_it_is_locked(world, vault, serve):
    server = serve()
    run = [f"{BEARER} {server.url}", *server.options, "--grant", "example"]
    unlocked = world.run("vault", "unlock", "--for", "2m", env=vault.open, status=None)
    if "kernel keyring: " in unlocked.stderr:
        pytest.skip(f"this system refuses the keyring: {unlocked.stderr}")
    assert "hello" in world.sh(*run).stdout
    search = "import ctypes; print(ctypes.CDLL(None).syscall({}, 0, -4, 0))"
    keyctl = {"x86_64": 250, "aarch64": 219}[os.uname().machine]
    assert world.sh(f"python3 -c '{search.format(keyctl)}'").stdout == "-1\n"
    world.run("vault", "lock")
    world.sh(*run, status=125)

    world.write(world.config / "config", "[vault]\ncache = 2m\n")
    world.sh(*run, env=vault.open)
    assert "hello" in world.sh(*run).stdout
    world.run("vault", "unlock", "--for", "1s", env=vault.open)
    wait_until(lambda: world.sh(*run, status=None).returncode == 125, "the key to expire")


@pytest.mark.parametrize(("service", "shown"), [("s3", "stored"), ("sts", "could hide a secret")])
def test_only_s3_may_answer_in_any_encoding(world, serve, service, shown):
    server = serve(respond=lambda h, _: h.reply("stored", headers={"Content-Encoding": "br"}))
    script = f"{CURL} --aws-sigv4 aws:amz:here:{service} -u id:$AWS_SECRET_ACCESS_KEY {server.url}/"
    options = [*server.options, "--grant", "AWS_SECRET_ACCESS_KEY@mock.test"]
    assert shown in world.sh(script, *options, env={"AWS_SECRET_ACCESS_KEY": OTHER}).stdout


def test_aws_requests_are_signed_again(world, vault, serve):
    server = serve("sts.aws.test")
    key_id = ["--set", "AWS_ACCESS_KEY_ID=AKIAMADEUP"]
    vault.add("aws", "--env", "AWS_SECRET_ACCESS_KEY", "--host", "*.aws.test", *key_id)
    script = f"""{CURL} --aws-sigv4 aws:amz:here:sts -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \\
        -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" -d a=b {server.url}/"""
    grants = ["--grant", "aws", "--grant", "AWS_SESSION_TOKEN@*.aws.test"]
    world.sh(script, *server.options, *grants, env={**vault.open, "AWS_SESSION_TOKEN": VALUE})

    (sent,) = server.requests
    signed = re.search("SignedHeaders=([^,]*)", sent.headers["authorization"])[1].split(";")
    request = AWSRequest("POST", server.url + "/", {h: sent.headers[h] for h in signed}, sent.body)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIAMADEUP", OTHER), "sts", "here")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert sent.headers["authorization"].endswith(signer.signature(text, request))
    assert sent.headers["x-amz-security-token"] == VALUE
