"""The fixtures that each suite's conftest.py takes."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import World, ordinary_user, stage
from servers import Authority, Server, say_hello

ROOT = os.getuid() == 0


@pytest.fixture(scope="session")
def public():
    """A folder that every user can read, for the whole run."""
    folder = Path(tempfile.mkdtemp(prefix="bg-public-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def program(public):
    return stage(public / "bin")


@pytest.fixture(scope="session")
def ca(public):
    return Authority(public)


@pytest.fixture
def world(program):
    """An ordinary user's world, whoever runs the tests."""
    with contextlib.closing(World(program, ordinary_user() if ROOT else None)) as made:
        yield made


@pytest.fixture(params=["root", "user"] if ROOT else ["user"])
def each_world(request, program):
    """The test runs as an ordinary user, and as root too when root runs the tests."""
    ids = ordinary_user() if ROOT and request.param == "user" else None
    with contextlib.closing(World(program, ids)) as made:
        yield made


@pytest.fixture
def serve(ca):
    """serve(host, tls=True, respond=...) starts a Server for the length of the test."""
    with contextlib.ExitStack() as stack:

        def start(host="mock.test", tls=True, respond=say_hello):
            server = Server(host, ca if tls else None, respond)
            stack.callback(server.close)
            return server

        yield start
