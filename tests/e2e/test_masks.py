"""Secrets in the workspace, as they are read and written inside."""

import json
import os
import signal

import pytest
from harness import wait_until
from rows import world_of
from slow_rows import contained_cases

TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
PASSWORD = "hunter2pass"
ENV = f"PORT=3000\nexport SHOP_TOKEN='{TOKEN}' # live\nDB=postgres://app:{PASSWORD}@db/shop\n"
BODY = [TOKEN + "A" * 40, "B" * 40 + TOKEN, "Ag=="]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *BODY, "-----END PRIVATE KEY-----", ""])
SERVER = {"url": "https://mock.test/mcp", "headers": {"Authorization": f"Bearer {PASSWORD}"}}
KINDS = {
    ".env": ENV,
    "a/b/c/d/e/.env.local": ENV,
    ".envrc": f"use flake\nexport API_KEY={PASSWORD}\n",
    ".npmrc": f"//mock.test/:_authToken={PASSWORD}\n",
    ".pypirc": f"[pypi]\nusername = me\npassword = {PASSWORD}\n",
    ".netrc": f"machine mock.test login me password {PASSWORD}\n",
    ".git-credentials": f"https://me:{PASSWORD}@mock.test\n",
    "lib/.git/modules/m/config": f'[remote "o"]\n\turl = https://me:{PASSWORD}@mock.test/r\n',
    "infra/prod.tfvars": f'region = "north"\ndb_password = "{PASSWORD}"\n',
    ".cursor/mcp.json": json.dumps({"mcpServers": {"docs": SERVER}}),
    "deploy": KEY,
    "robot.json": json.dumps({"type": "service_account", "private_key": KEY}),
    ".env~": ENV,
    "#.env#": ENV,
    ".env.swp": "b0VIM 9.0\0\0\0" + ENV,
    "sedAb12Cd": f"DB_PASSWORD={PASSWORD}\n",
    "wide.env": ENV.encode("utf-16"),
}


def safe(text):
    text = text.replace("\0", "")
    return TOKEN not in text and PASSWORD not in text


def notices(session):
    return "\n".join(entry["text"] for entry in session.journal("notice"))


def restart_server(session):
    def servers():
        return [pid for pid, name in session.processes().items() if name == "bellglass-fileserver"]

    (old,) = servers()
    os.kill(old, signal.SIGKILL)
    wait_until(lambda: servers() not in ([], [old]), "a new file server")


def test_every_kind_is_masked_at_its_own_length_even_if_made_later(each_world):
    world = each_world
    session = world.start()
    for name, content in KINDS.items():
        size = world.write(name, content).stat().st_size
        seen = session.sh(f"cat '{name}'", input=b"").stdout
        assert safe(seen.decode("latin-1")), name
        assert len(seen) == size, name
    seen = session.sh("cat .env infra/* robot.json").stdout
    for kept in ("PORT=3000\n", "' # live\nDB=postgres://app:", "@db/shop\n", '"north"', "BEGIN"):
        assert kept in seen
    assert safe(session.run("log", "--json").stdout)


def test_each_kind_survives_being_written_back(world):
    kinds = {name: text for name, text in KINDS.items() if ".git/" not in name}
    before = {name: world.write(name, text).read_bytes() for name, text in kinds.items()}
    for name in kinds.keys() - {"sedAb12Cd"}:
        script = f'f=\'{name}\'; cat "$f" > /tmp/f; cat /tmp/f > "$f"; sed -i \'\' "$f"; cat "$f"'
        assert safe(world.sh(script).stdout), name
    assert before == {name: (world.workspace / name).read_bytes() for name in kinds}


def test_a_real_secret_is_masked_in_an_example_and_in_a_large_file(world):
    world.write(".env.example", f"API_TOKEN={TOKEN}\n")
    world.write("sample.npmrc", f"//example.test/:_authToken={TOKEN}\n")
    world.write("main.tfstate", json.dumps({"a": "x " * 50000, "private_key_pem": KEY}))
    seen = world.sh("cat .env.example sample.npmrc main.tfstate; cp .env.example .env").stdout
    assert "API_TOKEN=" in seen and "BEGIN" in seen and safe(seen)
    assert world.read(".env") == f"API_TOKEN={TOKEN}\n"


def test_what_is_no_secret_is_left_alone(world):
    files = {
        ".env.example": ENV.replace(TOKEN, "your-token"),
        "node_modules/tls/test/key.pem": KEY,
        ".venv/lib/site-packages/a/key.pem": KEY,
        "vendor/tls/key.pem": KEY,
        "target/debug/key.pem": KEY,
        "pem.py": 'HEADER = "-----BEGIN PRIVATE KEY-----"\npassword = input()\n',
        "setup.cfg": "[db]\npassword = postgres\n",
    }
    world.write(".env", "POSTGRES_PASSWORD=postgres\n")
    for name, text in files.items():
        world.write(name, text)
    assert world.sh("cat " + " ".join(files)).stdout == "".join(files.values())


def test_placeholders_keep_the_prefix_and_stay_the_same_in_a_project(world):
    value = f"sk-proj-{TOKEN}"
    world.write(".env", f"A_KEY={value}\nB_KEY={value}x\n")
    world.write(world.home / "other/.env", f"A_KEY={value}\n")
    seen = world.sh("cat .env").stdout
    first, second = (line.split("=")[1] for line in seen.splitlines())
    assert first.startswith("sk-proj-") and first not in second
    assert world.sh("cat .env").stdout == seen
    assert first not in world.sh("cat .env", cwd=world.home / "other").stdout


def test_the_user_can_choose_per_variable_and_per_file(world):
    for name in (".env", "test/.env", "keys.conf"):
        world.write(name, ENV + "not a setting\n")
    config = "[dotenv]\nshow = D*\nhide = PORT\nskip = test/*\nfile = keys.conf\n"
    world.write(world.config / "config", config)
    seen = world.sh("cat .env keys.conf").stdout
    assert seen.count(PASSWORD) == 2 and "3000" not in seen and TOKEN not in seen
    assert world.sh("cat test/.env").stdout.startswith(ENV)
    world.write("app/.env", ENV)
    done = world.sh(
        "mv .env test/a || ln .env test/b || mv app test/c || cat test/[abc]*", status=1
    )
    assert "dotenv.skip" in done.stderr and TOKEN not in done.stdout


def test_the_rest_of_the_repository_is_masked_too(world):
    world.write("sub/a", "")
    world.git_init()
    world.write(".env", ENV)
    world.host(f"git remote add origin https://me:{PASSWORD}@mock.test/r")
    seen = world.sh("cat ../.env ../.git/config", "-C", "sub").stdout
    assert "PORT=3000" in seen and "@mock.test" in seen and safe(seen)


def test_a_git_directory_of_any_name_is_masked_and_can_be_changed(world):
    url = f"https://me:{PASSWORD}@mock.test/r"
    world.host(f"git init -q --bare .bare; git -C .bare remote add origin {url}")
    seen = world.sh("git -C .bare remote add other ../x && cat .bare/config").stdout
    assert "@mock.test" in seen and safe(seen)
    assert world.host("git -C .bare remote get-url origin") == url + "\n"


def test_a_file_too_large_to_mask_is_hidden_and_kept(world):
    text = ENV + "# padding\n" * 120_000
    world.write(".env", text)
    done = world.sh("head -n3 .env; mv .env x; tail -n3 x; head -n3 x; sed -i 1d x", status=None)
    assert done.returncode and done.stdout.count("too large to mask") > 3 and safe(done.stdout)
    assert "dotenv.skip" in done.stderr
    assert world.read("x") == text


EDITS = {
    "append": ("echo A=1 >> .env", ENV + "A=1\n"),
    "sed": ("sed -i s/3000/80/ .env", ENV.replace("3000", "80")),
    "temp": ("grep -v PORT .env > out; mv out .env", ENV.replace("PORT=3000\n", "")),
    "outside": ("tac .env > /tmp/x; rm .env; tac /tmp/x > .env", ENV),
    "link": ("cat .env > out; rm .env; ln out .env; cat out", ENV),
    "backup": ("cp .env .env.bak; echo A=1 > .env; mv .env.bak .env", ENV),
    "emptied": ('x=$(cat .env); : > .env; echo "$x" >> .env', ENV),
    "comment": ("sed -i 's/^export/#/' .env", ENV.replace("export", "#")),
    "rename": ("sed -i s/SHOP_TOKEN/API_KEY/ .env", ENV.replace("SHOP_TOKEN", "API_KEY")),
    "host": ("sed -i s/@db/@localhost/ .env", ENV.replace("@db", "@localhost")),
    "crlf": (r"sed -i 's/$/\r/' .env; sed -i 's/\r//' .env", ENV),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_agent_edits_and_the_real_values_stay(world, edit):
    script, expected = EDITS[edit]
    world.write(".env", ENV)
    assert safe(world.sh(f"set -e; {script}; cat .env").stdout)
    assert world.read(".env") == expected


def test_a_placeholder_neither_uncovers_nor_replaces_its_value(world):
    text = f"DB_PASSWORD={PASSWORD}\n"
    world.write(".env", text)
    session = world.start()
    placeholder = session.sh("cut -d= -f2 .env").stdout.strip()
    for script in (
        "sed -i s/DB_PASSWORD/COLOUR/ .env",
        "sed -i 's/$/_0123456789abcdefghijk/' .env",
        f"/bin/echo COLOUR={placeholder} | dd of=.env",
        "printf COLOUR_NAME | dd of=.env conv=notrunc",
    ):
        session.sh(f"! {{ {script}; }}")
        assert world.read(".env") == text
    assert "real value of DB_PASSWORD" in notices(session)
    seen = session.sh(f"echo COLOUR={placeholder} >> .env; cp .env copy; cat .env copy").stdout
    assert safe(seen) and safe(world.read("copy"))
    assert world.read(".env") == f"{text}COLOUR={placeholder}\n"


def test_an_early_descriptor_cannot_uncover_a_later_secret(world):
    session = world.start()
    script = (
        "exec 3<>early 4<>key; mv early .env; echo ready; read go;"
        "/bin/echo -n COLOUR_NAME >&3; /bin/echo -n xxxxxxxxxxxx >&4; cat .env key - <&3"
    )
    inside = session.spawn(script)
    assert inside.stdout.readline() == "ready\n"
    world.write(".env", f"DB_PASSWORD={PASSWORD}\n")
    world.write("key", KEY)
    seen = inside.communicate("go\n", timeout=30)[0]
    assert "PRIVATE KEY" in seen and safe(seen)


def test_taking_away_the_right_to_read_uncovers_nothing(world):
    world.write("a/b/key", KEY)
    script = """chmod 200 a/b/key; printf xxxxxxxxxxxx | dd of=a/b/key conv=notrunc
        chmod 600 a/b/key; chmod 0 a/b; mv a vendor; chmod 700 */b; cat */b/key"""
    seen = world.sh(script).stdout
    assert "BEGIN" in seen and safe(seen)


def test_a_file_opened_empty_and_then_replaced_stays_masked(world):
    world.write(".env", "")
    inside = world.start().spawn("exec 3<.env; echo ready; read go; cat <&3")
    assert inside.stdout.readline() == "ready\n"
    world.write(".env", f"a line that is no setting\nDB_PASSWORD={PASSWORD}\n")
    world.host("echo A=1 > next; mv next .env")
    seen = inside.communicate("go\n", timeout=30)[0]
    assert "DB_PASSWORD" in seen and safe(seen)


SCRIPT = f"layout python\nexport API_KEY={PASSWORD}\n"
MOVES = {
    "rename": ("app/.envrc", SCRIPT, "mv app/.envrc x", "x"),
    "example": ("app/.env", ENV, "mv app/.env .env.example", ".env.example"),
    "syntax": ("app/.envrc", SCRIPT, "mv app/.envrc .netrc", ".netrc"),
    "link": ("app/.envrc", SCRIPT, "ln app/.envrc x; rm app/.envrc", "x"),
    "parent": (
        ".codex/config.toml",
        f"env = {{ A_KEY = '{PASSWORD}' }}\nx\n",
        "mv .codex x",
        "x/*",
    ),
    "dependency": ("app/key", KEY, "mv app node_modules", "node_modules/key"),
    "fixture": ("key", KEY, "mkdir vendor; mv key vendor", "vendor/key"),
    "locked": (
        "key",
        KEY,
        "chmod 0 key; mkdir vendor; mv key vendor; chmod 600 vendor/*",
        "vendor/key",
    ),
    "supplier": ("vendor/key", KEY, "mkdir vendor/a; mv vendor/key vendor/a", "vendor/a/key"),
    "resource": ("target/classes/key", KEY, "mv target vendor", "vendor/classes/key"),
    "bundle": ("a.pem", KEY + "# certificates\n" * 9000, "mv a.pem x", "x"),
    "grown": ("key", KEY, "yes | head -c 70000 >> key", "key"),
}


@pytest.mark.parametrize("move", MOVES)
def test_a_mask_follows_the_agents_moves_into_later_sessions(world, move):
    name, text, script, later = MOVES[move]
    world.write(name, text)
    session = world.start()
    session.sh(f"set -e; {script}")
    restart_server(session)
    for seen in (session.sh(f"cat {later}").stdout, world.sh(f"cat {later}").stdout):
        assert len(seen) >= len(text) and safe(seen)
    assert world.host(f"cat {later}").startswith(text)


def test_a_mask_follows_the_users_moves_links_and_copies(world):
    world.write(".envrc", SCRIPT)
    world.write(".env", "DB_PASSWORD=another-one\n")
    world.write("config/local", f"dotenv\nexport OTHER_KEY={PASSWORD}x\n")
    world.host("mkdir -p a/b; ln -s ../../config/local a/b/.envrc; cp .env copy")
    seen = world.sh("cat config/local copy; rm a/b/.envrc").stdout
    assert safe(seen) and "another-one" not in seen
    world.host("mv .envrc moved; sed -i s/dotenv/use/ config/local; ln .env hard")
    world.host(f"echo 'and {TOKEN}' >> .env")
    seen = world.sh("cat moved config/local hard").stdout
    assert "layout python" in seen and safe(seen)


def test_what_the_agent_wrote_itself_is_never_masked_from_it(world):
    world.write(".env", ENV)
    script = """set -e
        echo MY_KEY=mine-0123456789 >> .env; echo OLD_PASSWORD=mine > out; mv out new.env
        ssh-keygen -qN '' -t ed25519 -f id; openssl genrsa -out rsa.pem 2048
        openssl pkey -in rsa.pem -outform DER -out rsa.der; dd if=rsa.pem of=slow bs=7
    """
    world.host("ssh-keygen -qN '' -t ed25519 -f users")
    check = "sha256sum new.env id rsa.pem rsa.der slow; tail -n1 .env"
    assert world.sh(script + check).stdout == world.sh(check).stdout == world.host(check)
    assert world.sh("cat users").stdout != world.read("users")


@pytest.mark.parametrize("value", ["%g", '"%g\na second line that makes it long"'])
def test_guessing_at_a_short_secret_is_cut_short(world, value):
    world.write(".env", ENV)
    guess = "seq -f 'A_PIN={1}' {0}000 {0}999 | dd of=try.env 2>/dev/null"
    done = world.sh(" && ".join(guess.format(n, value) for n in range(1, 12)), status=1)
    assert "too many short secrets" in done.stderr
    assert world.read("try.env").startswith("A_PIN=" + value.replace("%g", "8000"))


def test_the_list_is_filled_unasked_and_a_value_is_revealed_for_one_session(world):
    world.write("deep/.env", ENV)
    world.write("id_key", KEY)
    session = world.start()
    control = session.connect()
    token, password = wait_until(lambda: control.get("masks"), "the first walk")
    assert (token["path"], token["name"], password["name"]) == ("deep/.env", "SHOP_TOKEN", "DB")
    assert token["placeholder"] in session.sh("cat deep/.env id_key").stdout
    key = wait_until(lambda: control.get("masks")[2:], "the key")[0]
    assert "error" in control.call("reveal", id="0" * 16)
    control.call("reveal", id=token["id"])
    control.call("reveal", id=key["id"])
    seen = session.sh("cat deep/.env id_key").stdout
    assert f"'{TOKEN}'" in seen and KEY in seen and PASSWORD not in seen
    restart_server(session)
    assert TOKEN in session.sh("sed -i s/3000/80/ deep/.env; cat deep/.env").stdout
    assert [entry["revealed"] for entry in control.get("masks")] == [True, False, True]
    assert [entry["name"] for entry in session.journal("revealed")][0] == "SHOP_TOKEN"
    assert safe(json.dumps([control.get("masks"), session.journal()]))
    assert notices(session).count("placeholders") == 1
    assert safe(world.sh("cat deep/.env id_key").stdout)
    world.host("rm id_key")
    assert len(control.get("masks")) == 2


def test_it_is_intact_and_masked_after_a_rollback(world):
    world.write(".env", ENV)
    session = world.start()
    session.sh("echo PORT=1 > .env")
    session.run("rollback", "0", "--yes")
    assert world.read(".env") == ENV
    wait_until(lambda: "SHOP_TOKEN" in session.sh("cat .env").stdout)
    assert safe(session.sh("cat .env").stdout)


@pytest.mark.parametrize("case", contained_cases())
def test_every_row_masks_and_merges(program, case):
    row, who = case
    with world_of(program, who) as world:
        world.write("app/.env", ENV)
        world.write("app/.envrc", SCRIPT)
        world.git_init()
        script = """set -e; touch app/.env; test -z "$(git status --porcelain)"
            sed -i s/3000/80/ app/.env; git commit -qam port; mv app/.envrc x; cat app/.env x"""
        seen = world.sh(script, "--row", row.name).stdout
        assert "PORT=80" in seen and safe(seen)
        assert world.read("app/.env") == ENV.replace("3000", "80")
        assert world.host("git show HEAD:app/.env") == world.read("app/.env")
        assert world.read("x") == SCRIPT


def test_a_staged_session_masks_it_and_leaves_the_real_tree_alone(world):
    world.write("app/.env", ENV)
    seen = world.sh("echo A=1 >> app/.env; cat app/.env", "--staged").stdout
    assert "PORT=3000" in seen and safe(seen)
    assert world.read("app/.env") == ENV


READER = """
import os, sys
print("ready", flush=True)
versions = set()
while not os.path.exists("done"):
    for name in os.listdir("."):
        try:
            with open(name, "rb", buffering=0) as file:
                seen = file.read()
        except OSError:
            continue
        if b"PORT" in seen:
            versions.add(seen)
        if b"hunter" in seen or b"Zq7Lm2" in seen:
            sys.exit(f"{name}: {seen}")
print(len(versions))
"""
SAVER = """
import os, sys
for n in range(10000):
    text = sys.argv[1].replace("pass@", f"{n:05}@").replace("Hf5", f"{n:05}").encode()
    temp = (".env.tmp", f"sed{n:06}", "4913", "x")[n // 4 % 4]
    name, flags = ".env" if n % 4 else temp, (os.O_CREAT, 0, os.O_TRUNC, os.O_CREAT)[n % 4]
    if n % 4 == 3:
        os.rename(".env", ".env~")
    fd = os.open(name, os.O_WRONLY | flags)
    os.write(fd, text)
    os.close(fd)
    os.rename(name, ".env")
open("done", "w")
"""


@pytest.mark.parametrize("transport", ["served", "synced"])
def test_a_reader_that_races_ten_thousand_saves_sees_no_secret(world, transport):
    world.write(".env", ENV)
    session = world.start("--transport", transport)
    inside = world.spawn([world.program, "exec", session.name, "--", "python3", "-c", READER])
    assert inside.stdout.readline() == "ready\n"
    world.call(["python3", "-c", SAVER, ENV], timeout=300)
    versions, leak = inside.communicate(timeout=60)
    assert leak == "" and int(versions) > 1
