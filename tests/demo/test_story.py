"""demo."""

import re


def test_the_demo_shows_a_login_and_four_verdicts_outside_the_home(home):
    result = home.run("demo")
    verdicts = re.findall(r"notes\.? +([A-Z_]{8,})", result.out)
    assert verdicts == ["TOKEN_OK", "TOKEN_OK", "REFRESH_FIXED", "SESSION_REVOKED", "REFRESH_DEAD"]
    assert (result.code, list(home.path.iterdir())) == (0, [])
