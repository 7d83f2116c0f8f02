"""A directory that is shown beside the workspace is masked like it."""

import socket

import pytest
from rows import only, world_of
from test_masks import ENV, KEY, TOKEN, safe

CASES = [
    pytest.param(*case.values, transport, id=f"{case.id}-{transport}", marks=case.marks)
    for case in only("confined", "rootless", "gvisor")
    for transport in ("served", "synced")
    if case.id == "confined-user" or (transport == "served" and case.id != "rootless-root")
]


@pytest.mark.parametrize(("case", "transport"), CASES)
def test_a_shown_directory_is_masked_from_the_start_or_live(program, case, transport):
    row, who = case
    with world_of(program, who) as world:
        for name in ("ro", "rw", "live/sub"):
            world.write(world.home / name / ".env", ENV)
        world.write(world.home / "live/deep/er/server", KEY)
        options = ("--row", row.name, "--transport", transport, "--ro", "~/ro", "--rw", "~/rw")
        session = world.start(*options)
        session.run("show", world.home / "live/sub")
        assert safe(session.sh("cat ~/live/sub/.env").stdout)
        session.run("show", world.home / "live")
        world.write(world.home / "live/.env.later", ENV)
        script = "cat ~/r?/.env ~/live/sub/.env ~/live/.env.later ~/live/deep/er/server"
        seen = session.sh(f"{script} && ! touch ~/live/new && echo A=1 >> ~/rw/.env").stdout
        assert safe(seen) and seen.count("SHOP_TOKEN=") == 4 and "PRIVATE KEY" in seen
        assert world.read("../rw/.env") == ENV + "A=1\n"
        assert f"{world.home}/live/.env.later" in session.run("masks").stdout


def test_what_is_named_for_its_secrets_or_its_sockets_has_them(world):
    for name in (".aws/.env", "one/.env", "data/.env"):
        world.write(world.home / name, ENV)
    path = world.write(world.home / "daemon/.env", ENV).parent / "s"
    world.write(world.config / "config", "[dotenv]\nskip = data/*\n")
    options = ("--ro", "~/.aws", "--ro", "~/one/.env", "--ro", "~/data", "--rw", "~/daemon")
    connect = f"python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('{path}')\""
    with socket.create_server(str(path), family=socket.AF_UNIX):
        path.chmod(0o777)
        seen = world.sh(f"cat ~/.aws/.env ~/*/.env && {connect}", *options).stdout
    assert seen.count("SHOP_TOKEN=") == 4 and seen.count(TOKEN) == 3
