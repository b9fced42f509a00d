import sys

import pytest


@pytest.fixture(autouse=True)
def afresh():
    if torch := sys.modules.get("torch"):
        torch.compiler.reset()
        torch.manual_seed(0)
