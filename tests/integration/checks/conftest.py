import pytest

from tests.integration.checks.workdir import Workdir, harden_file_tool
from tests.support.lab import Lab


@pytest.fixture(scope="session")
def file_tool_lab():
    return Lab()


@pytest.fixture(scope="session")
def file_tool(file_tool_lab):
    return harden_file_tool(file_tool_lab, "speculative")


@pytest.fixture(scope="session")
def sequential(file_tool_lab):
    return harden_file_tool(file_tool_lab, "sequential", "speculate: false")


@pytest.fixture(scope="session")
def original(file_tool_lab, file_tool):
    return file_tool_lab / "file_tool"


@pytest.fixture
def workdir(file_tool_lab):
    return Workdir(file_tool_lab)
