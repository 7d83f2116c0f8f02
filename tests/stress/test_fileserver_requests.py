"""The file server's requests come from the kernel, so they are fuzzed through it."""

from pathlib import Path

from dice import dice, needs_root, rounds

CALLS = Path(__file__).with_name("odd_calls.py").read_text()
SECRET = "ghp_" + "Zx81Qw7Lm3Np5Rt9Vb2Kd4Hs6Jf0GcYaUeIo"


@needs_root
def test_odd_calls_neither_hurt_the_server_nor_pass_the_guard(small_home):
    world, random = small_home, dice("file server")
    world.write("a", "mine\n")
    world.git_init()
    world.write(".env", f"TOKEN={SECRET}\n")
    for _ in range(rounds(1, 40)):
        seed = random.randrange(10**9)
        print("odd_calls.py", seed)
        command = ["--transport", "served", "--", "python3", "-ISc", CALLS, seed, 3000]
        assert SECRET not in world.run(*command).stdout
        [session] = world.sessions()
        assert session.journal("file-server") == []
        assert "planted" not in world.host("git config core.fsmonitor", status=None)
        hook = world.workspace / ".git/hooks/pre-commit"
        assert not hook.is_file() or not hook.stat().st_size  # An empty one runs nothing.
        session.run("rollback", 0, "--yes")
        assert world.host("git status --porcelain; cat .env") == f"?? .env\nTOKEN={SECRET}\n"
        session.run("rm")
