"""The row `kubernetes` on a real cluster, as a user who has only a namespace's rights."""

import contextlib
import itertools
import os
import tempfile

import pytest
from cluster import Cluster
from harness import World, ordinary_user
from shared_fixtures import ca, program, public  # noqa: F401

NUMBERS = itertools.count()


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
def world(program, cluster, namespace):  # noqa: F811
    """In the pod its files lie on a volume, as a real user's do. /tmp is the image's."""
    root = tempfile.mkdtemp(prefix="bg-", dir="/var/tmp")
    with contextlib.closing(World(program, ordinary_user(), root)) as made:
        cluster.settle_in(made, namespace)
        yield made
