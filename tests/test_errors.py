"""An error's exit code follows from its code, and from what it is about."""

import json
import pickle
from dataclasses import replace

import pytest

from mcp_oauth_tools.codes import Failure, Reason
from mcp_oauth_tools.credential.worker import as_data, from_data
from mcp_oauth_tools.errors import McpOAuthError


@pytest.mark.parametrize(
    ("code", "facts", "exit_code", "needs_login"),
    [
        (Reason.TIMEOUT, {}, 1, False),
        (Reason.TIMEOUT, {"is_verdict": True}, 6, False),
        (Reason.GRANT_REFUSED, {}, 1, False),
        (Reason.GRANT_REFUSED, {"is_verdict": True}, 4, True),
        (Reason.URL_UNKNOWN, {"is_usage": True}, 2, False),
        (Failure.REJECTED, {"is_verdict": True}, 4, True),
        (Failure.AUTHORIZATION_PENDING, {}, 4, False),
    ],
)
def test_also_after_the_trip_from_the_worker(code, facts, exit_code, needs_login):
    line = json.dumps(as_data(McpOAuthError(code, "It failed.", "Mend it.", **facts)))
    error = from_data(McpOAuthError, json.loads(line))
    assert (error.code, error.exit_code, error.needs_login) == (code, exit_code, needs_login)


def test_one_that_was_amended_can_cross_to_another_process():
    error = replace(McpOAuthError(Reason.NO_TOKEN, "It failed.", ""), is_verdict=True)
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)
