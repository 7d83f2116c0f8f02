"""What every row must do, in a pod of the stand-in for kubectl."""

import pytest
from pods import POD, StandIn
from rows import world_of
from test_conformance import *  # noqa: F403
from test_conformance import open_box

pytestmark = pytest.mark.xdist_group("kubernetes")


@pytest.fixture(scope="module")
def box(program, ca):
    with world_of(program, "user") as world:
        StandIn(world)
        yield from open_box(world, POD, ca)
