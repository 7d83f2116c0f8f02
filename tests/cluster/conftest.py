"""The row `kubernetes` on a real cluster, as a user who has only a namespace's rights."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from cluster import Cluster
from harness import World, ordinary_user, stage
from servers import Authority

NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def public():
    with tempfile.TemporaryDirectory(prefix="bg-public-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def program(public):
    return stage(public / "bin")


@pytest.fixture(scope="session")
def ca(public):
    return Authority(public)


@pytest.fixture(scope="session")
def cluster():
    return Cluster(os.environ["BELLGLASS_CLUSTER"])


@pytest.fixture
def namespace(cluster):
    """A new one, which enforces `restricted`. Nothing may be left in it afterwards."""
    name = f"test-{os.getpid()}-{next(NUMBERS)}"
    cluster.add_namespace(name)
    yield name
    cluster.wait_empty(name)


@pytest.fixture
def world(program, cluster, namespace):
    with contextlib.closing(World(program, ordinary_user())) as made:
        cluster.settle_in(made, namespace)
        yield made
