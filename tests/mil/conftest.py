import pytest


@pytest.fixture(scope="session")
def samples(shared):
    return shared / "data/mil"
