"""A user who follows the first release's manual, and a record of what that release did.

To record a release in tests/fixtures/release/, build it and run:

    BELLGLASS_BUILD=ITS_BUILD tests/isolate python3 tests/e2e/release.py
"""

import contextlib
import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import images
from harness import BUILD, SOURCE, Session, World, ordinary_user, wait_until
from servers import Authority, Server

RECORD = SOURCE / "tests/fixtures/release"
# Stored data names its workspace, so it must be opened where it was written.
PLACE = Path("/tmp/bellglass-release")
KEY = "made-up-key-0123456789abcdefghij"
TOPICS = "session notices host pending egress grants changes checkpoints ports isolation"
CONFIG = """
[bellglass]
	version = 1
[sandbox]
	env = RUST_LOG=debug
[egress]
	allow = @work
[preset "work"]
	rule = *.corp.example.org
[ui]
	keymap = mine
"""
KEYMAP = "[bellglass]\nversion = 1\n[keymap]\nextends = tmux\n[keys]\ncheckpoint = S Ctrl-S\n"
PROFILE = """
[sandbox]
	env = TOOL=on
[file ".mytool/settings.json"]
	default = updates false
"""


STAND_INS = {
    "claude": "echo $ANTHROPIC_API_KEY >>notes",
    "gh": "echo ghp_Made0Up1Made0Up1",
    "docker": "cat ~/image.tar",
    "make": "curl -sS http://mock.test/ >>notes; exit 7",
}


def know_passphrase(world):
    words = world.write(world.root / "words", "correct horse\n", 0o600)
    world.env["BELLGLASS_PASSPHRASE_FILE"] = words


@contextlib.contextmanager
def placed_world(program):
    lock = os.open(PLACE.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["rm", "-rf", "--one-file-system", PLACE], check=True)
        ids = ordinary_user() if os.getuid() == 0 else None
        with contextlib.closing(World(program, ids, PLACE)) as world:
            know_passphrase(world)
            yield world
    finally:
        os.close(lock)


def shape(name, value):
    """Each member of a JSON value as `name.path: type`. A journal's types are kept apart."""
    if isinstance(value, dict):
        name += f"({value['type']})" if "type" in value else ""
        return {line for key, member in value.items() for line in shape(f"{name}.{key}", member)}
    if isinstance(value, list):
        return {f"{name}: list", *(line for item in value for line in shape(f"{name}[]", item))}
    return set() if value is None else {f"{name}: {type(value).__name__}"}


def names(world):
    """The options, subcommands with their flags, config keys and actions."""
    options, _, rest = world.run("--help").stdout.partition("\nSubcommands")
    found = {f"option {name}" for name in re.findall(r"^  (-\S+)", options, re.MULTILINE)}
    for name in re.findall(r"^  (\w[\w -]*?)  ", rest.partition("\n\n")[0], re.MULTILINE):
        usage = world.run("help", *name.split()).stdout.partition("\n\n")[0]
        flags = re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", usage)
        found |= {f"subcommand {name} {flag}".strip() for flag in ["", *flags]}
    found |= {f"key {key['key']}" for key in world.json("config", "--keys")}
    return found | {f"action {action['name']}" for action in world.json("keys")["actions"]}


def set_up(world):
    know_passphrase(world)
    world.write(world.config / "config", CONFIG)
    world.write(world.config / "keymaps/mine.keymap", KEYMAP)
    world.write(world.config / "profiles/mytool", PROFILE)
    world.write("notes", "first\n")
    world.write(".bellglass", "[egress]\nallow = trusted.example.org\n")
    world.write(".gitignore", ".env\n")
    world.write(".env", f"SHOP_TOKEN=shop-{KEY}\n")
    world.host("git init -qb main --template=")
    world.git_init()
    world.run("trust")
    world.run("vault", "init")
    world.run("vault", "add", "api", "--env", "TOKEN", "--host", "mock.test", input=KEY)
    tiny = world.write(PLACE / "tiny.tar", images.tar(images.saved(images.tar({"hello": "hi\n"}))))
    world.run("image", "import", tiny, "--name", "tiny")


def work(world, server):
    """Two sessions, driven by subcommands and by the protocol. Yields each question and answer."""
    options = ["--name", "first", "--profile", "mytool", "--secret", "api", *server.options]
    session = world.start(*options, "--env", "GIVEN=yes", "--host-command", "true")
    control = session.connect()
    session.sh("echo second >>notes; echo kept >~/.mytool/memo; ln -s notes link; umask 77; :>own")
    session.run("checkpoint", "-m", "tests pass")
    curl = session.spawn(f'curl -fsS -H "Authorization: Bearer $TOKEN" {server.url}')
    while curl.poll() is None:
        wait_until(lambda: curl.poll() is not None or control.get("pending"))
        for request in session.json("pending"):
            yield "pending", request
            session.run("approve", request["id"], "--always")
    assert curl.returncode == 0 and KEY in server.requests[-1].headers["Authorization"]
    for op, args in [
        ("grant", {"rule": "GET docs.example.org"}),
        ("policy-check", {"url": "https://docs.example.org/guide"}),
        ("publish", {"ports": "18080:8080"}),
        ("changes", {"from": 0}),
        ("hunks", {"path": "notes", "from": 0}),
        ("checkpoint", {"label": "by protocol"}),
        ("rollback", {"id": 0}),
        ("undo", {}),
        ("timeline", {}),
        ("screen-text", {}),
        ("no-such-operation", {}),
    ]:
        yield op, control.call(op, **args)
    for topic in TOPICS.split():
        yield f"topic {topic}", control.get(topic)
    for subcommand in "checkpoints", "grants", "ports":
        yield subcommand, session.json(subcommand)
    yield "ls, running", world.json("ls")
    session.sh("echo third >>notes")
    session.run("stop")
    yield "ls, ended", world.json("ls")
    yield "log", session.journal()
    world.sh("echo staged >draft", "--name", "second", "--staged")
    yield "vault ls", world.json("vault", "ls")
    yield "image ls", world.json("image", "ls")
    yield "config", world.json("config")
    yield "matrix", world.json("matrix", "--row", "confined")


def follow_the_manual(world, server):
    set_up(world)
    return {line for name, answer in work(world, server) for line in shape(name, answer)}


def run_commands(world, server):
    """Each command of the manual with its exit status. The programs that it names are stand-ins."""
    know_passphrase(world)
    for name, script in STAND_INS.items():
        world.write(world.home / "bin" / name, f"#!/bin/sh\n{script}\n", 0o755)
    agent = images.tar({"bin/claude": "#!/bin/sh\necho in the image >>notes\n"})
    world.write(world.home / "image.tar", images.tar(images.saved(images.shell_layer(), agent)))
    world.write(world.config / "config", f"[egress]\nconnect-to = {server.options[1]}\n")
    world.write(".env", f"SHOP_TOKEN=shop-{KEY}\n")
    env = dict.fromkeys(["NPM_TOKEN", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_API_KEY"], KEY)
    env["PATH"] = f"{world.program.parent}:{world.home}/bin:{world.env['PATH']}"
    lines = re.findall(r"^\d+ (.*)", (RECORD / "commands").read_text(), re.MULTILINE)
    script = "".join(f"{line}\necho $? >&3\n" for line in lines)
    # A person waits for the request, and reads its number.
    number = 'until bellglass pending $name | grep -o "^[1-9][0-9]*"; do :; done'
    script = script.replace('"$name" 1', f"\"$name\" $(name=$name timeout 30 sh -c '{number}')")
    world.call(["timeout", 200, "sh", "-c", f"exec 3>~/statuses\n{script}"], env=env, timeout=300)
    statuses = world.read(world.home / "statuses").split()
    return "".join(f"{status} {line}\n" for status, line in zip(statuses, lines, strict=True))


def read_back(world):
    """What the stored data says, as far as every release must agree."""
    first = Session(world, "first")
    return {
        "sessions": [(s["name"], s["row"], s["command"], s["status"]) for s in world.json("ls")],
        "journal": first.journal(),
        "checkpoints": [(c["id"], c["kind"], c["label"]) for c in first.json("checkpoints")],
        "patches": [first.run("diff", 0, n).stdout for n in range(1, 3)],
        "staged": world.run("diff", "second").stdout,
        "grants": sorted(g["rule"] for g in first.json("grants") if g["scope"] == "always"),
        "vault": [(e["name"], e["env"], e["hosts"]) for e in world.json("vault", "ls")],
        "images": [(image["name"], image["id"]) for image in world.json("image", "ls")],
        "keys": [a["keys"] for a in world.json("keys")["actions"] if a["name"] == "checkpoint"],
    }


def record():
    with placed_world(BUILD / "bellglass") as world, contextlib.closing(Server()) as server:
        (RECORD / "commands").write_text(run_commands(world, server))
    with placed_world(BUILD / "bellglass") as world:
        with contextlib.closing(Server(ca=Authority(PLACE))) as server:
            interface = names(world) | follow_the_manual(world, server)
        (RECORD / "interface").write_text("".join(f"{line}\n" for line in sorted(interface)))
        (RECORD / "read-back.json").write_text(json.dumps(read_back(world), indent=1) + "\n")
        anonymous = ["--owner=0", "--group=0", "--numeric-owner", "--exclude=.cache"]
        archive = ["tar", "-czf", RECORD / "home.tar.gz", *anonymous, "-C", PLACE, "home"]
        subprocess.run(archive, check=True)


if __name__ == "__main__":
    record()
