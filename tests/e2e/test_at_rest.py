"""No secret is kept unsealed in bellglass's own files, and sealed ones work like any other."""

import base64
import hashlib
import json
import shutil
import subprocess
import tarfile
import time

import pytest
from harness import SOURCE, Session, wait_until

CANARY = "sk-canary0Zq7Lm2Xw9Rt4Kp8Vb3Nc6Hd1"
DOTENV = f"PORT=1\nSHOP_TOKEN={CANARY}\n"
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{CANARY[3:] * 2}\n-----END OPENSSH PRIVATE KEY-----\n"
FIXTURES = SOURCE / "tests/fixtures"


def git(store, *args):
    command = ["git", "-c", "safe.directory=*", "--git-dir", store, *args]
    return subprocess.run(command, capture_output=True, check=True).stdout


def stores(world):
    return sorted((world.state / "stores").iterdir())


def leaks(world):
    """Where the canary is, outside the workspace: in a file, or in any object of a store."""
    word = CANARY[3:].encode()
    forms = [word, word.hex().encode()]
    forms += [base64.b64encode(b"x" * n + word)[4:-4] for n in range(3)]
    files = [p for p in world.home.rglob("*") if world.workspace not in p.parents]
    texts = {p: p.read_bytes() for p in files if p.is_file() and not p.is_symlink()}
    texts |= {s: git(s, "cat-file", "--batch-all-objects", "--batch") for s in stores(world)}
    return [place for place, text in texts.items() if any(form in text for form in forms)]


def key_file(world):
    return world.home / ".local/share/bellglass/local-key.json"


def roll_back(session, number, **options):
    return session.run("rollback", str(number), "--everything", "--yes", **options)


def start(world, *args):
    """A session whose first checkpoint is made."""
    session = world.start(*args)
    session.run("checkpoint")
    return session


def install_store(world, version):
    """A store whose checkpoint 0 has DOTENV in .env, and whose 1 has it in `renamed`."""
    world.sh("true")
    shutil.rmtree(stores(world)[0])
    with tarfile.open(FIXTURES / f"store/{version}-secrets.tar") as fixture:
        fixture.extraction_filter = lambda member, _: member
        fixture.extractall(world.state / "stores")
    (store,) = stores(world)
    (refs,) = (store / "refs/sessions").iterdir()
    saved = {"version": 1, "store": store.name, "key": refs.name, "staged": False}
    world.write(world.state / "sessions/project/workspace.json", json.dumps(saved))
    world.own(world.state)
    return Session(world, "project"), store


def test_nothing_in_the_state_directory_holds_a_secret(world):
    world.write(".env", DOTENV)
    world.write("deep/er/deploy", KEY)
    world.write(".npmrc", f"//registry.test/:_authToken={CANARY}\n")
    world.write("node_modules/p/.env", DOTENV + "A=1\n")
    world.host("git init -q; ln .env a-link")
    world.host(f"git remote add origin https://me:{CANARY}@git.test/r")
    session = start(world, "--env", f"PASSED={CANARY}")
    world.write(".env", DOTENV + "MINE=1\n")
    session.sh("echo MORE=1 >> .env; rm -r deep node_modules .npmrc")
    session.run("checkpoint")
    assert leaks(world) == []
    assert CANARY not in world.run("ls", "--json").stdout

    roll_back(session, 0)
    assert (world.read(".env"), world.read("deep/er/deploy")) == (DOTENV, KEY)
    session.run("stop")
    world.run("gc")
    assert leaks(world) == []
    session.run("undo", "--yes")
    assert world.read(".env") == DOTENV + "MINE=1\nMORE=1\n"
    git(stores(world)[0], "fsck", "--strict")


def test_the_search_finds_a_canary_in_an_ordinary_file(world):
    world.write("notes", f"{CANARY[3:]} " * 20)
    start(world)
    assert stores(world)[0] in leaks(world)


def test_a_sealed_file_diffs_as_any_other_and_its_name_confirms_no_guess(world):
    world.write(".env", DOTENV)
    session = start(world)
    assert session.run("diff").stdout == ""
    world.write(".env", DOTENV.replace("PORT=1", "PORT=2"))
    assert "-PORT=1\n+PORT=2\n" in session.run("diff", "0").stdout
    guess = hashlib.sha1(f"blob {len(DOTENV)}\0{DOTENV}".encode())
    for path in filter(lambda p: p.is_file(), world.state.rglob("*")):
        assert guess.digest() not in path.read_bytes(), path
        assert guess.hexdigest().encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    "move",
    [
        "mv .env notes",
        "cp .env notes; rm .env",
        "mv .env notes; echo B=2 >> notes",
    ],
)
def test_a_renamed_file_stays_sealed_in_later_sessions_too(world, move):
    world.write(".env", DOTENV)
    start(world).run("stop")
    world.host(move)
    session = start(world)
    before = world.read("notes")
    world.host("sed -i s/PORT=1/PORT=3/ notes")
    session.run("checkpoint")
    assert leaks(world) == []
    roll_back(session, 1)
    assert world.read("notes") == before
    assert session.run("diff", "1").stdout == ""


@pytest.mark.parametrize(
    "script",
    [
        "mv .env notes; echo B=2 >> notes",
        "ln .env notes; rm .env; sed -i s/PORT=1/PORT=2/ notes",
        "echo B=2 >> .env; mv .env notes",
        "mkdir node_modules; mv .env node_modules; cd node_modules; mv .env x; echo B=2 >> x",
    ],
)
def test_a_file_that_the_agent_renames_at_once_is_sealed(world, script):
    world.write(".env", DOTENV)
    world.sh(script)
    assert leaks(world) == []
    world.run("rollback", "0", "--yes")
    assert world.host("ls -A; cat .env") == ".env\n" + DOTENV
    assert leaks(world) == []


def test_a_file_that_no_scan_met_under_its_own_name_is_sealed(world):
    world.write("skipped/.netrc", f"# ours\ndefault\n\tpassword {CANARY[3:]}\n")
    world.sh("mv skipped/.netrc notes; echo >> notes", "--skip", "skipped")
    assert leaks(world) == []


def test_a_file_with_the_bytes_of_a_later_secret_does_not_seem_to_change(world):
    world.write("sample", DOTENV)
    session = start(world)
    world.host("cp sample .env; touch sample")
    session.run("checkpoint")
    assert session.json("checkpoints")[-1]["files"] == 1


def test_a_file_that_looks_sealed_is_stored_as_it_is(world):
    fake = b"\0bellglass sealed 1\0" * 9
    world.write("fake", fake)
    session = start(world)
    world.host("rm fake")
    roll_back(session, 0)
    assert (world.workspace / "fake").read_bytes() == fake


def test_files_that_only_the_config_makes_secret_are_sealed(world):
    world.write(world.config / "config", "[dotenv]\nfile = settings.txt\nhide = COLOUR\n")
    world.write("settings.txt", DOTENV)
    world.write(".env", f"COLOUR={CANARY[3:12]} {CANARY[3:].lower()}\n")
    start(world)
    assert leaks(world) == []
    assert b"COLOUR=" not in git(stores(world)[0], "cat-file", "--batch-all-objects", "--batch")


def test_an_apply_that_merges_a_secret_file_stores_it_sealed(world):
    world.write(".env", DOTENV + "\n" * 9)
    session = start(world, "--staged")
    session.sh("echo MORE=1 >> .env")
    world.write(".env", "MINE=1\n" + DOTENV + "\n" * 9)
    session.run("apply", "--yes")
    assert world.read(".env") == "MINE=1\n" + DOTENV + "\n" * 9 + "MORE=1\n"
    assert not set(leaks(world)) & set(stores(world))


def test_a_lost_key_costs_the_sealed_files_alone(world):
    world.write(".env", DOTENV)
    world.write("plain", "1\n")
    session = start(world)
    session.run("stop")
    key = key_file(world).read_text()
    assert key_file(world).stat().st_mode & 0o777 == 0o600
    key_file(world).unlink()
    world.host("echo 2 > plain; echo A=1 > .env")
    assert "-1\n+2\n" in session.run("diff", "0").stdout
    done = roll_back(session, 0, status=1)
    assert "local-key.json" in done.stdout + done.stderr
    assert (world.read("plain"), world.read(".env")) == ("1\n", "A=1\n")
    world.write(key_file(world), key)
    roll_back(session, 0)
    assert world.read(".env") == DOTENV


def test_checkpoints_after_a_lost_key_are_whole(world):
    world.write(".env", DOTENV)
    wait_until(lambda: time.time() > (world.workspace / ".env").stat().st_ctime + 0.1)
    start(world).run("stop")
    key_file(world).unlink()
    session = start(world)
    world.host("rm .env")
    roll_back(session, 1)
    assert world.read(".env") == DOTENV


def test_a_variable_resumes_and_after_a_lost_key_must_be_given_again(world):
    world.sh('echo "$A,$B"', "--env", "A=one=1", "--env", "B=")
    assert world.run("resume").stdout == "one=1,\n"
    key_file(world).unlink()
    assert "give --env A=VALUE again" in world.run("resume", status=125).stderr
    world.run("checkpoints")
    assert world.run("resume", "--env", "A=two", "--env", "B=b").stdout == "two,b\n"


def test_sessions_that_start_together_agree_on_one_key(world):
    command = [world.program, "--headless", "--env", "A=1", "--", "sh", "-c", "echo $A"]
    for process in [world.spawn(command) for _ in range(4)]:
        assert process.communicate()[0] == "1\n"
    assert [s.run("resume").stdout for s in world.sessions()] == ["1\n"] * 4


@pytest.mark.parametrize("damage", ['{"version": 1, "key": "AA=="}', '{"version": 2}'])
def test_a_damaged_or_newer_key_is_refused_untouched(world, damage):
    world.write(key_file(world), damage)
    assert "local-key.json" in world.sh("true", status=125).stderr
    assert key_file(world).read_text() == damage


@pytest.mark.parametrize("first_use", ["gc", "checkpoints"])
def test_a_store_of_version_1_gets_sealed_and_stays_whole(world, first_use):
    session, store = install_store(world, 1)
    world.write(world.config / "config", "[checkpoint]\nkeep = 36500d\n")
    assert store in leaks(world)
    world.run(first_use)
    assert leaks(world) == []
    git(store, "fsck", "--strict")
    roll_back(session, 0)
    assert world.host("cat .env plain") == DOTENV + "1\n"
    assert session.run("diff", "0").stdout == ""
    roll_back(session, 1)
    assert world.host("ls -A; cat renamed") == "plain\nrenamed\n" + DOTENV
    assert leaks(world) == []


def test_a_store_of_version_1_is_not_rewritten_under_a_running_session(world):
    session, store = install_store(world, 1)
    (refs,) = (store / "refs/sessions").iterdir()
    holder = world.spawn(["flock", "-s", refs, "sh", "-c", "echo; read x"])
    holder.stdout.readline()
    first = (refs / "0").read_text()
    session.run("checkpoints")
    assert (refs / "0").read_text() == first
    holder.communicate("\n")
    session.run("checkpoints")
    assert leaks(world) == []


def test_a_store_of_version_2_opens_with_its_key(world):
    session, _ = install_store(world, 2)
    world.write(key_file(world), (FIXTURES / "local-key/1.json").read_text())
    roll_back(session, 1)
    assert world.read("renamed") == DOTENV
    assert leaks(world) == []


def test_a_secret_on_the_command_line_is_sealed_and_resumes(world):
    value = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
    secret = ["--token", value, f"API_KEY={value}", f"https://u:{value}@a.test/", f"ghp_{value}"]
    secret += [f"curl -H 'Authorization: Bearer {value}'"]
    plain = ["fix the token parser", "--max-tokens", "4096", "https://a.test/x?y=1", "KEY=$KEY"]
    shown = world.run("--headless", "--", "echo", *secret, *plain).stdout
    assert world.run("resume").stdout == shown
    assert world.sessions()[0].journal("start")[0]["command"][-len(plain) :] == plain
    for path in world.state.rglob("*"):
        assert not path.is_file() or value.encode() not in path.read_bytes(), path

    (world.home / ".local/share/bellglass/local-key.json").unlink()
    assert "give it again" in world.run("resume", status=125).stderr
    assert world.run("resume", "--", "echo", "again").stdout == "again\n"
