"""A workspace's .env files inside the sandbox, and `vault import`."""

import pytest
from harness import wait_until
from rows import world_of
from slow_rows import contained_cases

TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
ENV = f"PORT=3000\nexport SHOP_TOKEN='{TOKEN}' # live\nDB=postgres://app:hunter2pass@db/shop\n"


@pytest.fixture
def vault(world):
    path = world.write(world.root / "passphrase", "correct horse\n", 0o600)
    world.env["BELLGLASS_PASSPHRASE_FILE"] = str(path)
    world.run("vault", "init")
    return world


def test_secrets_are_placeholders_and_the_rest_is_intact(each_world):
    world = each_world
    for name in (".env", "apps/web/.env.local", ".env.example"):
        world.write(name, ENV)
    world.write("plain/.env", "PORT=1\n")
    seen = world.sh("cat .env apps/web/.env.local; echo A=1 >> plain/.env; ! mv apps b").stdout
    assert TOKEN not in seen and "hunter2" not in seen
    assert seen.count("PORT=3000\n") == seen.count("' # live\nDB=postgres://app:") == 2
    assert seen.count("@db/shop\n") == 2
    assert world.sh("cat .env.example; ! rm .env").stdout == ENV == world.read(".env")


def test_the_user_can_choose_per_variable_and_per_file(world):
    world.write(".env", ENV)
    world.write("test/.env", ENV)
    world.write("keys.conf", ENV)
    config = "[dotenv]\nshow = D*\nhide = PORT\nskip = test/*\nfile = keys.conf\n"
    world.write(world.config / "config", config)
    seen = world.sh("cat .env keys.conf").stdout
    assert seen.count("hunter2pass") == 2 and "3000" not in seen and TOKEN not in seen
    assert world.sh("cat test/.env").stdout == ENV


def test_the_rest_of_the_repository_is_masked_too(world):
    world.write("sub/a", "")
    world.git_init()
    world.write(".env", ENV)
    seen = world.sh("cat ../.env", "-C", "sub").stdout
    assert "PORT=3000" in seen and TOKEN not in seen


def test_edits_by_the_user_show_and_stay_masked(world):
    world.write(".env", ENV)
    world.write(".env.local", "A=1\n")
    session = world.start()

    def shows(name, text):
        def masked():
            seen = session.sh(f"cat {name}").stdout
            return text in seen and TOKEN not in seen

        wait_until(masked, f"{text} without the token")

    world.host("echo IN_PLACE=1 >> .env")
    shows(".env", "IN_PLACE=1")
    world.host("sed -i s/3000/4000/ .env")
    shows(".env", "PORT=4000")
    world.host(f"echo NEW_KEY={TOKEN} >> .env.local")
    shows(".env.local", "NEW_KEY=")


def test_it_is_intact_and_masked_after_a_rollback(world):
    world.write(".env", ENV)
    session = world.start()
    world.host("echo MORE=1 >> .env")
    session.run("rollback", "0", "--yes")
    assert world.read(".env") == ENV
    assert TOKEN not in session.sh("cat .env").stdout


@pytest.mark.parametrize("case", contained_cases())
def test_every_row_masks_it(program, case):
    row, who = case
    with world_of(program, who) as world:
        world.write("app/.env", ENV)
        world.write("app/.env.local", "A=1\n")
        seen = world.sh("cat app/.env app/.env.local", "--row", row.name).stdout
        assert "PORT=3000" in seen and "A=1" in seen and TOKEN not in seen
        assert world.read("app/.env") == ENV


def test_a_staged_session_masks_it_and_leaves_the_real_tree_alone(world):
    world.write("app/.env", ENV)
    seen = world.sh("cat app/.env; touch app/new", "--staged").stdout
    assert "PORT=3000" in seen and TOKEN not in seen
    assert not (world.workspace / "app/new").exists()


def test_an_imported_secret_works_from_the_file(vault, serve):
    server = serve()
    vault.write(".env", ENV + f"OPENAI_API_KEY=sk-{TOKEN}\n")
    done = vault.run("vault", "import", "--host", "SHOP_TOKEN@mock.test")
    assert done.stdout == "SHOP_TOKEN  mock.test\nOPENAI_API_KEY  api.openai.com\n"
    assert "skipped DB" in done.stderr and "PORT" not in done.stderr
    script = f'. ./.env; curl -sS -H "Authorization: Bearer $SHOP_TOKEN" {server.url}'
    vault.sh(script, "--grant", "SHOP_TOKEN", *server.options)
    assert server.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert "--replace" in vault.run("vault", "import", status=1).stderr

    vault.write("bad", f"A_KEY={TOKEN}\nB_KEY='{TOKEN}\n")
    error = vault.run("vault", "import", "bad", "--host", "mock.test", status=1).stderr
    assert "bad:2: a quote is not closed" in error and TOKEN not in error
    assert "A_KEY" not in vault.run("vault", "ls").stdout


def test_more_files_than_can_be_masked_stop_the_start(world):
    for number in range(65):
        world.write(f"app{number}/.env", "API_KEY=made-up-0123456789\n")
    assert "dotenv.skip" in world.sh("touch ran", status=125).stderr
    assert not (world.workspace / "ran").exists()
    (world.workspace / "app0/.env").unlink()
    assert "made-up" not in world.sh("cat */.env").stdout
