import os
import sys

import pytest


@pytest.fixture(autouse=True)
def afresh():
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
        torch.manual_seed(0)


def pytest_collection_modifyitems(items):
    """CULPRIT_TEST_HALF, 0 or 1, keeps every other test."""
    if half := os.environ.get("CULPRIT_TEST_HALF"):
        items[:] = items[int(half) :: 2]
