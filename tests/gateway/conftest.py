import pytest

from tests.mcp_servers.helping import Plain


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path)
