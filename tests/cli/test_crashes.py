"""A fault in mcp-oauth itself."""

import re

import pytest

from tests.support import injected
from tests.support.provider import new_secret
from tests.support.result import assert_no_secret


@pytest.mark.parametrize(
    ("module", "function", "exit_code"),
    [("credential.check", "probe", 6), ("cli.diagnose", "find_servers", 1)],
)
def test_verbose_shows_where_it_was_and_no_secret(
    home, provider, tmp_path, module, function, exit_code
):
    home.plant(provider, expires_at=1)
    home.env["NOTES_KEY"] = new_secret("key")
    home.inject(injected.crash_in, module, function)
    place = rf"^! +mcp_oauth_tools\.{module}, line \d+, in \w+$"
    for flags in ([], ["--verbose"]):
        process = home.start("diagnose", "notes", "--json", *flags)
        out, err = process.communicate("", timeout=60)
        assert (process.returncode, "internal_error" in out) == (exit_code, True)
        assert bool(re.search(place, err, re.MULTILINE)) == bool(flags)
        assert_no_secret(out + err)
        (tmp_path / "crashes").unlink()  # The note that fails any other test.
