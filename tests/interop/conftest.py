import pytest

from tests.interop.certified import certified_with_server


@pytest.fixture(scope="session")
def certified():
    with certified_with_server() as running:
        yield running
