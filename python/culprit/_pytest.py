"""The pytest option --culprit. Without it, nothing of PyTorch is imported."""

from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    text = "fail a test in which a PyTorch op goes wrong on a device or in half precision, and name the op"
    parser.addoption("--culprit", action="store_true", help=text)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, Any]:
    if not item.config.getoption("culprit"):
        return (yield)
    from .torch import watch

    try:
        with watch(progress=False) as report:
            result = yield
    except BaseException:
        item.add_report_section("call", "culprit", str(report))
        raise
    if report.culprits or report.reason == "unproved":
        pytest.fail(str(report), pytrace=False)
    return result
