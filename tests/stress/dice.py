"""What `make stress` was asked for: the seed, and the short form or the long one."""

import os
import random

import pytest

SEED = int(os.environ.get("BELLGLASS_STRESS_SEED") or 1)
SHORT = bool(os.environ.get("BELLGLASS_STRESS_SHORT"))
ROUNDS = int(os.environ.get("BELLGLASS_STRESS_ROUNDS") or 0)

long_only = pytest.mark.skipif(SHORT, reason="the short form leaves it out")
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="it needs root, for mounts and cgroups")


def dice(*name):
    """A generator that depends only on the seed and the name."""
    return random.Random(repr((SEED, *name)))


def rounds(short, long):
    return ROUNDS or (short if SHORT else long)
