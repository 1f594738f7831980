"""Pastes as people give them."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_oauth_tools.errors import McpOAuthError
from mcp_oauth_tools.models import Metadata
from mcp_oauth_tools.oauth.callback import parse
from mcp_oauth_tools.redact import Redactor

CODE, STATE = "Ab_3-x9Kq", "0123456789abcdef0123456789abcdef"
BASE = "http://127.0.0.1:8765/callback"
QUERY = f"code={CODE}&state={STATE}"
URL = f"{BASE}?{QUERY}"
CODE_LAST = f"{BASE}?state={STATE}&code={CODE}"
LINK = f"https://auth.example/authorize?response_type=code&client_id=abc&state={STATE}"

WRAPPERS = [
    "{}",
    "  {}\r\n",
    "<{}>",
    "`{}`",
    "```\n{}\n```",
    '"{}"',
    "'{}'",
    "\u201c{}\u201d",
    "({})",
    "**{}**",
    "_{}_",
    "here you go: {}. thanks!",
    "{}\nthanks",
    "{}\nSent at 10:42",
    "{}\n10:42",
    "> {}",
    "\ufeff\u202a{}\u202c\u200b",
    "\x1b[200~{}\x1b[201~",
    "好的\uff1a{}\u3002",
    "{}\U0001f44d",
    "[link]({})",
    "[{0}]({0})",
    "{0}\n{0}",
    "<{}|127.0.0.1:8765/callback?code=Ab\u2026>",
    "The webpage at {} might be temporarily down",
    LINK + "\n{}",
]


@pytest.mark.parametrize(
    "paste",
    [
        *(wrapper.format(url) for wrapper in WRAPPERS for url in (URL, CODE_LAST)),
        URL.removeprefix("http://"),
        f"?{QUERY}",
        QUERY,
        f"{BASE}#{QUERY}",
        URL.replace("&", "&amp;"),
        URL.replace("&", "&amp;amp;"),
        URL.replace("&", "\\u0026"),
        URL.replace("&", "^&"),
        f"{BASE}\\?code\\={CODE}\\&state\\={STATE}",
        URL.replace("_", "\\_"),
        f"{URL}&scope=read+write&session_state=x#_=_",
        f"{URL[:40]}\n{URL[40:]}",
        f"{URL[:-9]}\r\n  {URL[-9:]}",
        f"{URL[:-3]}\n{URL[-3:]}",
        f"{CODE_LAST[:-6]}\n{CODE_LAST[-6:]}",
        f"https://scanner.example/?url={quote(URL, '')}&data=1",
    ],
)
def test_it_means_the_same_as_the_clean_paste(paste):
    callback = parse(paste)
    assert (callback.code, callback.state) == (CODE, STATE)


@pytest.mark.parametrize(
    ("paste", "cause"),
    [
        (f"{BASE}?code={CODE}", "has no state. In a shell, an unquoted &"),
        (f"{BASE}?state={STATE}", "has no code"),
        (CODE, "the whole address is needed"),
        ("", "the whole address is needed"),
        (f"{BASE}?code={CODE}&code=other&state={STATE}", "two different values for code"),
        (f"{URL} {URL[:-1]}0", "two different values for state"),
        (f"{BASE}?code=***&state={STATE}", "shortened or masked"),
        (f"{CODE_LAST[:-3]}...", "shortened or masked"),
        (f"{BASE}?error=access_denied&state={STATE}", "The provider or the person refused"),
        (LINK, "the link to open, not the address"),
        ("x" * 70_000, "limit of 64 KiB"),
    ],
    ids=lambda text: text[:50],
)
def test_anything_else_names_its_cause(paste, cause):
    with pytest.raises(McpOAuthError) as raised:
        parse(paste).verified_code(Metadata(issuer="i", token_endpoint="t"), False, Redactor())
    assert cause in raised.value.message
    assert CODE not in str(raised.value)


@given(
    st.from_regex(r"[A-Za-z0-9][\x21-\x29\x2b-\x2d\x2f-\x7e]{0,60}[A-Za-z0-9=]", fullmatch=True),
    st.sampled_from(WRAPPERS),
)
def test_any_code_survives_any_wrapper(code, wrapper):
    assert parse(wrapper.format(f"{BASE}?state={STATE}&code={quote(code, '')}")).code == code


@given(
    st.lists(
        st.sampled_from([*"?&=#%\\\n<>() ", "code", "state", "error", "iss", STATE, "%3D"])
        | st.text()
    )
)
def test_any_text_is_a_callback_or_our_error(pieces):
    try:
        outcome = parse("".join(pieces)).state
    except McpOAuthError as error:
        outcome = error.remedy
    assert outcome
