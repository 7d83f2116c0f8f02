import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import World, ordinary_user, stage
from servers import Authority, Server, say_hello

ROOT = os.getuid() == 0
BOUNDARY = ("test_conformance", "test_matrix", "test_rows")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Rows with their own kernel are slow to start. As root, `make test` checks their boundary."""
    ids = {item.nodeid for item in items}
    for item in items:
        twin = re.sub(r"\b(gvisor|qemu-\w+)-root\b", r"\1-user", item.nodeid)
        if twin != item.nodeid and twin in ids and item.path.stem not in BOUNDARY:
            item.add_marker(pytest.mark.slow)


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
