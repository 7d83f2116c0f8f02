"""Row parameters for tests that need not boot a guest in every run."""

import pytest
from rows import cases


def contained_cases():
    """Every row that contains. Those with a kernel of their own are marked slow."""
    quick = cases(lambda row: row.contains and row.expected["kernel"] != "separate")
    guests = cases(lambda row: row.expected["kernel"] == "separate")
    return quick + [
        pytest.param(*case.values, id=case.id, marks=[*case.marks, pytest.mark.slow])
        for case in guests
    ]
