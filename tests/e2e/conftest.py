import re

import pytest
from shared_fixtures import ca, each_world, program, public, serve, world  # noqa: F401

BOUNDARY = ("test_conformance", "test_matrix", "test_rows")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Rows with their own kernel are slow to start. As root, `make test` checks their boundary."""
    ids = {item.nodeid for item in items}
    for item in items:
        twin = re.sub(r"\b(gvisor|qemu-\w+)-root\b", r"\1-user", item.nodeid)
        if twin != item.nodeid and twin in ids and item.path.stem not in BOUNDARY:
            item.add_marker(pytest.mark.slow)
