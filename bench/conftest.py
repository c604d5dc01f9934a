import pytest

from bench.workloads.terms import SIZES


def pytest_addoption(parser):
    parser.addoption("--size", choices=SIZES, default="medium", help="of the workloads (default: medium)")


@pytest.fixture
def size(request):
    return request.config.getoption("size")
