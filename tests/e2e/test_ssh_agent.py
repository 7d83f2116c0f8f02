"""--ssh-agent, with OpenSSH's own agent, client and server."""

import os
import pwd
import signal
import socket
from pathlib import Path

import pytest
from harness import wait_until
from rows import cases, world_of


def start_agent(world):
    """Return the environment of a user whose agent holds one made-up key."""
    env = {"SSH_AUTH_SOCK": world.home / "agent"}
    world.spawn(["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]])
    wait_until(env["SSH_AUTH_SOCK"].exists, "the agent")
    world.host("mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key", env=env)
    world.host("ssh-add ~/.ssh/key; rm ~/.ssh/key", env=env)
    return env


@pytest.fixture
def agent(world):
    return start_agent(world)


def fingerprint(world):
    return world.host("ssh-keygen -lf ~/.ssh/key.pub").split()[1]


@pytest.mark.parametrize("case", cases(lambda row: row.expected["kernel"] != "separate"))
def test_keys_are_listed_but_never_changed(program, case):
    row, who = case
    with world_of(program, who) as world:
        options = ["--ssh-agent", "--row", row.name]
        listed = world.sh("ssh-add -D || ssh-add -l", *options, env=start_agent(world))
        assert fingerprint(world) in listed.stdout


def test_the_agent_is_out_of_reach_unless_asked_for(world, agent):
    world.sh(f"SSH_AUTH_SOCK={agent['SSH_AUTH_SOCK']} ssh-add -l", env=agent, status=2)
    assert "SSH_AUTH_SOCK" in world.sh("true", "--ssh-agent", status=125).stderr


def test_each_commit_signature_is_a_request(world, agent):
    world.git_init()
    key = world.read(world.home / ".ssh/key.pub").strip()
    commit = f"git -c gpg.format=ssh -c user.signingkey='key::{key}' commit -S -mx --allow-empty"
    assert "denied signature" in world.sh(commit, "--ssh-agent", env=agent, status=128).stderr

    session = world.start("--ssh-agent", env=agent)
    for answer, status in [("approve", 0), ("deny", 128)]:
        client = session.spawn(commit)
        (request,) = session.wait_pending()
        assert f"sign a git commit or tag with your key {fingerprint(world)}" in request["text"]
        session.run(answer, request["id"], "--always", status=1)
        session.run(answer, request["id"])
        assert client.wait(timeout=30) == status
    signers = world.write(world.home / "signers", f"test@example.test {key}\n")
    world.host(f"git -c gpg.ssh.allowedSignersFile={signers} verify-commit HEAD")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_filter_is_jailed_and_replaced(world, agent, blow):
    def filters():
        return {pid for pid, name in session.processes().items() if name == "bellglass-sshfilter"}

    session = world.start("--ssh-agent", env=agent)
    session.sh("ssh-add -l")
    (old,) = filters()
    assert "Seccomp:\t2" in Path(f"/proc/{old}/status").read_text()
    os.kill(old, blow)
    session.sh("ssh-add -l || true")
    wait_until(lambda: filters() - {old}, "another filter")
    assert fingerprint(world) in session.sh("ssh-add -l").stdout


def test_one_answer_signs_one_message(world, agent):
    script = """import base64, os, socket, sys
def field(data): return len(data).to_bytes(4, "big") + data
key = base64.b64decode(sys.argv[1])
def sign(data): return field(b"\\15" + field(key) + field(data) + bytes(4))
s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SSH_AUTH_SOCK"])
s.sendall(sign(b"one") + sign(b"two")); f = s.makefile("rb")
print(*(f.read(int.from_bytes(f.read(4), "big"))[0] for _ in range(2)))"""
    key = world.read(world.home / ".ssh/key.pub").split()[1]
    session = world.start("--ssh-agent", env=agent)
    client = session.spawn(f"python3 {world.write('sign.py', script)} {key}")
    for answer in "approve", "deny":
        (request,) = session.wait_pending()
        assert "sign unknown data" in request["text"] and "any server" in request["warning"]
        session.run(answer, request["id"])
    assert client.communicate(timeout=30)[0].split() == ["14", "5"]


def test_an_oversized_message_ends_its_connection(world, agent):
    script = """import os, socket
s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SSH_AUTH_SOCK"])
s.sendall(b"\\0\\0\\0\\1\\15"); print(s.recv(9)); s.sendall(b"\\177\\0\\0\\0"); print(s.recv(9))"""
    done = world.run("--headless", "--ssh-agent", "python3", "-c", script, env=agent)
    assert done.stdout.split() == [repr(b"\0\0\0\1\5"), repr(b"")]


def test_an_agent_that_takes_no_connection_does_not_hold_up_the_session(world):
    script = """import os, socket
held = [socket.socket(socket.AF_UNIX) for _ in range(8)]
for s in held: s.connect(os.environ["SSH_AUTH_SOCK"])
print(held[-1].recv(1))"""
    env = {"SSH_AUTH_SOCK": world.home / "agent"}
    with socket.socket(socket.AF_UNIX) as busy:
        busy.bind(str(env["SSH_AUTH_SOCK"]))
        os.chown(env["SSH_AUTH_SOCK"], world.uid, -1)
        busy.listen(2)
        done = world.run("--headless", "--ssh-agent", "python3", "-c", script, env=env)
    assert done.stdout.split() == [repr(b"")]


@pytest.mark.parametrize("sound", [True, False])
def test_a_plain_login_is_named_by_a_binding_that_the_agent_accepts(world, agent, sound):
    script = """import base64, os, socket, sys
def field(data): return len(data).to_bytes(4, "big") + data
s = socket.socket(socket.AF_UNIX); s.connect(os.environ["SSH_AUTH_SOCK"]); f = s.makefile("rb")
def call(data): s.sendall(field(data)); return f.read(int.from_bytes(f.read(4), "big"))
key, session = base64.b64decode(sys.argv[1]), b"s" * 32
def sign(data): return call(b"\\15" + field(key) + field(data) + bytes(4))
proof = sign(session if sys.argv[2] == "True" else b"other")[1:]
call(b"\\33" + field(b"session-bind@openssh.com") + field(key) + field(session) + proof + b"\\0")
sign(field(session) + b"2" + field(b"git") + field(b"ssh-connection") + field(b"publickey")
     + b"\\1" + field(b"ssh-ed25519") + field(key))"""
    # The user's key plays the server's too.
    world.host('echo "git.test $(cat ~/.ssh/key.pub)" >~/.ssh/known_hosts')
    key = world.read(world.home / ".ssh/key.pub").split()[1]
    session = world.start("--ssh-agent", env=agent)
    session.spawn(f"python3 {world.write('sign.py', script)} {key} {sound}")
    session.run("approve", session.wait_pending()[0]["id"])
    (request,) = session.wait_pending()
    assert f"log in as git at {'git.test' if sound else 'an unnamed server'}" in request["text"]


@pytest.mark.skipif(not os.path.exists("/usr/sbin/sshd"), reason="sshd is not installed")
@pytest.mark.parametrize("hashing", ["true", "ssh-keygen -Hf ~/.ssh/known_hosts"])
def test_git_pushes_over_ssh(world, agent, hashing):
    world.git_init()
    world.host("git init -q --bare ~/remote; ssh-keygen -qt ed25519 -N '' -f ~/host")
    world.host(f'echo "git.test $(cat ~/host.pub)" >~/.ssh/known_hosts; {hashing}')
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = ["StrictModes=no", "PidFile=none", f"AuthorizedKeysFile={world.home}/.ssh/key.pub"]
    sshd = ["/usr/sbin/sshd", "-De", "-f/dev/null", "-h", world.home / "host", f"-p{port}"]
    server = world.spawn([*sshd, "-oListenAddress=127.0.0.1", *(f"-o{s}" for s in settings)])
    assert "listening" in server.stderr.readline()

    user = pwd.getpwuid(world.uid).pw_name
    session = world.start("--ssh-agent", "--connect-to", f"git.test:22:127.0.0.1:{port}", env=agent)
    client = session.spawn(f"git push -q {user}@git.test:{world.home}/remote main")
    for question in ("git push wants git.test:22", f"log in as {user} at git.test"):
        # The server's path exists here too, so the sandbox may offer to show it.
        (request,) = wait_until(lambda: [r for r in session.json("pending") if r["kind"] != "path"])
        assert question in request["text"]
        session.run("approve", request["id"])
    assert client.wait(timeout=30) == 0, client.stderr.read()
    assert world.host("git -C ~/remote log --format=%s main") == "first\n"
