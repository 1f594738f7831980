"""The authorization server of the official SDK 1.x."""

from pathlib import Path

import httpx

from tests.interop.programs import SDK1_PYTHON, free_port, serving
from tests.support.home import approve


def test_a_public_clients_grant_is_revoked(home):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"

    def is_refused():
        return httpx.post(url, headers=header, trust_env=False).status_code == 401

    with serving(port, SDK1_PYTHON, Path(__file__).with_name("sdk1_provider.py"), port):
        home.run("exchange", approve(home.authorize("notes", url, "--auth-method", "none")))
        header = home.run("headers", "notes").json
        assert not is_refused()
        assert home.json("logout", "notes").json["revoked"]
        assert is_refused()
