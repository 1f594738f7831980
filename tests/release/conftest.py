import pytest


@pytest.fixture(autouse=True)
def _as_a_user_runs_it(no_shortcuts):
    pass
