import pytest

from histwatch._tokens import vocabulary


@pytest.fixture(scope="session", autouse=True)
def both_vocabularies():
    vocabulary.get(vocabulary.CL100K)
    assert vocabulary.wait(60)
