"""What a finished command printed, and the checks that every one of them has to pass."""

import json
from contextlib import suppress

from .provider import SECRETS

_CRASHES = ("Traceback", "internal_error", "mcp-oauth itself failed")
# The table of references/json.md.
_EXIT_OF_VERDICT = {
    None: 0,
    "TOKEN_OK": 0,
    "SESSION_REVOKED": 4,
    "REFRESH_DEAD": 4,
    "SCOPE_MISSING": 4,
    "NOT_LOGGED_IN": 4,
    "SETUP_BROKEN": 5,
    "INCONCLUSIVE": 6,
}
_EXIT_OF_ERROR = {"usage": 2, "invalid_name": 2, "authorization_pending": 4}

# Results whose exit code no test has looked at yet.
UNREAD = []


def assert_no_secret(text):
    assert not [secret for secret in SECRETS.copy() if secret in text], text


def assert_no_crash(text):
    assert not [sign for sign in _CRASHES if sign in text], text


def assert_clean(text):
    assert_no_crash(text)
    assert_no_secret(text)


def assert_unread_exit_codes_fit():
    """Where a test did not check the code, it is 0, or the one that the printed JSON implies."""
    while UNREAD:
        result = UNREAD[-1]
        assert result.code == result.implied_code, result


class Result:
    def __init__(self, code, out, err, is_login=False):
        self._code, self.out, self.err, self._is_login = code, out, err, is_login
        UNREAD.append(self)

    def __repr__(self):
        return f"exit {self._code}\n{self.out}{self.err}"

    @property
    def code(self):
        with suppress(ValueError):
            UNREAD.remove(self)
        return self._code

    @property
    def implied_code(self):
        document = self.json if self.out.startswith("{\n") else {}
        if "error" in document:
            return _EXIT_OF_ERROR.get(document["error"]["code"], 1)
        if document.get("errors") and "changes" not in document:
            return 1
        if "authorize_url" in document or document.get("message"):
            return 4 * self._is_login
        codes = {
            3 * (not report["written"])
            if report.get("verdict") == "REFRESH_FIXED"
            else _EXIT_OF_VERDICT[report.get("verdict")]
            for report in document.get("servers", [document])
        }
        return next((code for code in (4, 5, 3, 6) if code in codes), 0)

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        return self.json["error"]

    @property
    def report(self):
        """The one server's report, from whichever command."""
        (report,) = self.json.get("servers", [self.json])
        return report

    @property
    def ruling(self):
        return self.report["verdict"], self.report["reason"]

    @property
    def findings(self):
        return {finding["code"]: finding for finding in self.report["findings"]}
