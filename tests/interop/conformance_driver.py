"""The client that the conformance suite runs: a browser and an MCP client, and no OAuth of its own.

Usage: python -m tests.interop.conformance_driver SERVER_URL
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.support.home import Home, approve
from tests.support.stdio_client import StdioClient

MOST_LOGINS = 3


def options_for(scenario, context, folder):
    def file(name):
        (folder / name).write_text(context[name])
        return folder / name

    options = ["--client-id", context["client_id"]] if "client_id" in context else []
    options += ["--client-secret-stdin"] * ("client_secret" in context)
    if "client-credentials" in scenario:
        options += ["--grant", "client-credentials"]
    if "private_key_pem" in context:
        options += ["--private-key", file("private_key_pem")]
    if "valid_jwt" in context:
        options += ["--grant", "jwt-bearer", "--assertion-file", file("valid_jwt")]
    if "idp_id_token" in context:
        options += ["--grant", "id-jag", "--id-token-file", file("idp_id_token")]
        options += [
            "--idp-issuer",
            context["idp_issuer"],
            "--idp-client-id",
            context["idp_client_id"],
        ]
    if "cimd" in scenario:
        options += ["--client-metadata-url", "https://conformance-test.local/client-metadata.json"]
    return options + ["--dpop"] * ("dpop" in scenario)


def consent(home, link):
    finished = home.json("exchange", "-", stdin=approve(link))
    if "error" in finished.json:
        sys.exit(f"refused: {finished.error['code']}")


def use_tools(home):
    with StdioClient(home.start("proxy", "server")) as client:
        client.connect()
        for logins in range(1, MOST_LOGINS + 1):
            client.tool_names()  # Where this needs a person, the proxy lists its own tool.
            if not (error := client.call("test-tool").get("error")):
                return
            link = error.get("data", {}).get("authorize_url")
            if link is None or logins == MOST_LOGINS:
                sys.exit(f"refused: {error.get('data', error)['reason']}")
            consent(home, link)


def main(url):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder) / "hermes")
        options = options_for(os.environ["MCP_CONFORMANCE_SCENARIO"], context, Path(folder))
        started = home.json(
            "login", "server", url, *options, stdin=context.get("client_secret", "")
        )
        if "error" in started.json:
            sys.exit(f"refused: {started.error['code']}")
        if link := started.json.get("authorize_url"):
            consent(home, link)
        use_tools(home)


if __name__ == "__main__":
    main(sys.argv[-1])
