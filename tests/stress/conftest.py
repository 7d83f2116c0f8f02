import os

import pytest
from dice import SEED
from harness import FINDING
from shared_fixtures import ca, program, public, serve, world  # noqa: F401


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"SEED={SEED} makes the same choices again")


@pytest.fixture
def small_home(world):  # noqa: F811
    """A world in which the user's whole home is a tmpfs, which may be filled."""
    options = f"size=200m,uid={world.uid},gid={world.gid},mode=700"
    assert os.system(f"mount -t tmpfs -o {options} small {world.home}") == 0
    world.host("mkdir project", cwd=world.home)
    yield world
    try:
        world._end_sessions()
        logs = world.state.glob("sessions/*/supervisor.log")
        logged = "".join(log.read_text(errors="replace") for log in logs)
    finally:
        os.system(f"umount -l {world.home}")
    print(logged, end="")
    assert not FINDING.search(logged)
