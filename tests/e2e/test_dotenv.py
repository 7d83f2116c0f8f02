"""`vault import` of a .env file."""

import pytest

TOKEN = "Zq7Lm2Xw9Rt4Vb8Nc3Kd6Hf5"
ENV = f"PORT=3000\nexport SHOP_TOKEN='{TOKEN}' # live\nDB=postgres://app:hunter2pass@db/shop\n"


@pytest.fixture
def vault(world):
    path = world.write(world.root / "passphrase", "correct horse\n", 0o600)
    world.env["BELLGLASS_PASSPHRASE_FILE"] = str(path)
    world.run("vault", "init")
    return world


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
