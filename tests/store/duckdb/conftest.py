import pytest


@pytest.fixture(autouse=True)
def _about_the_store_itself(cold_store):
    pass
