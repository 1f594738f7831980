"""The authorization response, as it arrives after a trip through a chat app, a phone or a shell."""

import re
import shlex
from dataclasses import dataclass, replace
from urllib.parse import unquote, unquote_plus

from .. import urls
from ..codes import Code, Failure
from ..errors import McpOAuthError
from ..models import Metadata
from ..redact import Redactor, Secret
from .refusal import OnRefusal, Refusal

PASTE_LIMIT = 64 * 1024

_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]|\x1b\[20[01]~")
_AMPERSAND = re.compile(r"&(?:amp;|#0*38;|#x26;)+|\\u0026", re.IGNORECASE)
_ESCAPED = re.compile(r"\\+(?=[^A-Za-z\d\s])|\^(?=&)")
# A wrapped line: what follows the break is one word, and it is not prose or another address.
_WRAP = re.compile(
    r"""(?<=\S) (?: (?<!state=[0-9a-f]{32}) | (?=\s+&) ) [ \t]* [\r\n]+ [ \t]*
        (?= (?: (?=\S*[\d&=%]) [\w%&=?.~+/-]+ | [a-f]+ ) [ \t]* (?: [\r\n] | $ ) )""",
    re.VERBOSE,
)
# A server's name above its address, which is not the end of the address before it.
_HEADING = re.compile(r"\n[ \t\r]*\n[\w.-]+[ \t\r]*\n(?=https?://)")
_BETWEEN_ADDRESSES = re.compile(
    r"[\s<>\"`|\u201c-\u201e\u2018\u2019\u00ab\u00bb\u3000-\u303f\uff00-\uffef\U0001f000-\U0001ffff]+"
    r"|\]\(|(?<=[0-9A-Za-z,;])(?=https?://[^?#&\s]{1,200}[?#])"  # Two with no space between.
)
_PARAM = re.compile(r"(?:^|[?&#])(code|state|iss|error|error_description)=([^&#]*)")
_STATE = re.compile(r"[0-9a-f]{32}\b", re.ASCII)
_CUT_SHORT = re.compile(r"\u2026|\.\.\.|\*\*\*")

_FAULTS_OF_THE_LINK = ("invalid_request", "unauthorized_client", "unsupported_response_type")

_PASTE_AGAIN = "Paste the whole address from the address bar. In a shell, put it in single quotes."


_Params = dict[str, set[str]]


@dataclass(frozen=True)
class Callback:
    state: str
    code: Secret | None
    iss: str | None
    refusal: Refusal | None

    def verified_code(
        self,
        metadata: Metadata,
        allow_missing_iss: bool,
        redactor: Redactor,
        other_iss: str | None = None,
        on_refusal: OnRefusal = lambda _: None,
    ) -> Secret:
        """Give the code. Nothing in the response is believed before its issuer (RFC 9207 §2.4)."""
        redactor = redactor.including(self.code)
        if self.iss not in (None, metadata.issuer):
            _require_allowed(self.iss or "", other_iss, metadata, redactor)
        promised = metadata.authorization_response_iss_parameter_supported
        unsigned = self.iss is None and promised and not allow_missing_iss
        if self.code is None:
            if self.refusal is None or unsigned:
                raise _denied()
            on_refusal(self.refusal)
            raise _refused(self.refusal, redactor)
        if unsigned:
            raise McpOAuthError(
                Failure.ISS_MISSING,
                "The provider promises an iss parameter, and the address has none.",
                "If the address was cut short, paste all of it. If the provider really omits iss "
                "(Figma does), give the same address to exchange with --allow-missing-iss added. "
                "That gives up a check that the code is from this provider: ask the person first.",
                needs_person=True,
            )
        return self.code


def parse(paste: str) -> Callback:
    """Read a paste that has to be one login's."""
    return _callback(_merged(_responses(paste)))


def parse_each(paste: str) -> list[Callback | McpOAuthError]:
    """Give a callback for each login that the paste answers, or an error for a bad address."""
    by_login: dict[object, list[_Params]] = {}
    for number, params in enumerate(_responses(paste)):
        by_login.setdefault(frozenset(params.get("state", ())) or number, []).append(params)
    outcomes: list[Callback | McpOAuthError] = []
    for responses in by_login.values() or [[]]:
        try:
            outcomes.append(_callback(_merged(responses)))
        except McpOAuthError as error:
            outcomes.append(error)
    return outcomes


def _responses(paste: str) -> list[_Params]:
    if len(paste.encode(errors="replace")) > PASTE_LIMIT:
        raise _bad(
            Failure.PASTE_TOO_LARGE, f"is longer than the limit of {PASTE_LIMIT // 1024} KiB"
        )
    addresses = _addresses(paste)
    answers = [each for each in addresses if not re.search(r"[?&]response_type=", each)]
    found: list[_Params] = []
    for params in filter(None, map(_params_of, answers)):
        if found and _goes_with(found[-1], params):
            params = _merged([found.pop(), params])
        found.append(params)
    if not found and len(answers) < len(addresses):
        raise McpOAuthError(
            Failure.PASTE_IS_LINK,
            "This is the link to open, not the address that it leads to.",
            "Open it, approve, and paste the address of the page that then fails to load.",
        )
    return found


def _params_of(address: str) -> _Params:
    found: _Params = {}
    for name, value in _PARAM.findall(address):
        # A code has no spaces, so a "+" in one is a plus that the provider did not encode.
        decoded = unquote_plus(value) if name == "error_description" else unquote(value)
        if name == "state" and (ours := _STATE.match(decoded)):
            decoded = ours[0]
        if decoded:
            found.setdefault(name, set()).add(decoded)
    return found


def _goes_with(earlier: _Params, params: _Params) -> bool:
    """Say whether it is that address's rest, or a copy. Slack adds a shortened one as a label."""
    if "state" not in params.keys() & earlier.keys() and {"code", "error"} <= {*params, *earlier}:
        return False
    return all(
        any(_may_be_same(value, other) for other in earlier[name])
        for name in params.keys() & earlier.keys()
        for value in params[name]
    )


def _may_be_same(one: str, other: str) -> bool:
    short, long = sorted((_CUT_SHORT.split(each)[0] for each in (one, other)), key=len)
    return one == other or bool(_CUT_SHORT.search(one + other) and long.startswith(short))


def _merged(responses: list[_Params]) -> _Params:
    names = {name for each in responses for name in each}
    return {name: {v for each in responses for v in each.get(name, ())} for name in names}


def _addresses(paste: str) -> list[str]:
    text = _ESCAPED.sub("", _AMPERSAND.sub("&", _INVISIBLE.sub("", paste)))
    addresses = []
    for word in _BETWEEN_ADDRESSES.split(_WRAP.sub("", _HEADING.sub("\n\n", text))):
        if "state=" not in word and (wrapped := re.search(r"(?i)[^=&?]*state%3D[^&]*", word)):
            word = unquote(wrapped[0])  # A link scanner's address, with ours inside it.
        emphasis = "".join(set(word.lstrip("([{'")[:2]) & set("*_~"))
        closing = f".,;:!?)]}}'{emphasis}" if not word.endswith("...") else ""
        addresses.append(word.lstrip(f"([{{'{emphasis}").rstrip(closing))
    return addresses


def _callback(found: _Params) -> Callback:
    whole = {
        name: {v for v in values if not _CUT_SHORT.search(v)} for name, values in found.items()
    }
    for name in ("code", "state", "iss"):
        if len(whole.get(name, ())) > 1:
            raise _bad(Failure.PASTE_AMBIGUOUS, f"has two different values for {name}")
        if name in found and not whole[name]:
            raise _bad(
                Failure.PASTE_INCOMPLETE, f"was shortened or masked on its way: {name} is not whole"
            )
    code, state, iss = (min(whole.get(name, ()), default=None) for name in ("code", "state", "iss"))
    fields = {name: min(values) for name, values in found.items()}
    refusal = Refusal.read(fields) if "error" in fields else None
    if not found:
        raise McpOAuthError(
            Failure.PASTE_INCOMPLETE,
            "The paste is not a callback address, and the whole address is needed.",
            f"{_PASTE_AGAIN} For a device login, use `mcp-oauth exchange --device NAME`.",
        )
    if state is None and refusal:
        raise _denied()
    if state is None or not (code or refusal):
        missing = "state" if state is None else "code"
        fault = f"has no {missing}. In a shell, an unquoted & cuts the address short"
        raise _bad(Failure.PASTE_INCOMPLETE, fault)
    return Callback(state, Secret(code) if code and not refusal else None, iss, refusal)


def _require_allowed(iss: str, allowed: str | None, metadata: Metadata, redactor: Redactor) -> None:
    """Raise unless this `iss` is the allowed one, and on the token endpoint's origin."""
    # The code goes to the token endpoint. If that is not where it came from, it is a mix-up.
    is_near = urls.same_origin(iss, metadata.token_endpoint)
    if is_near and iss == allowed:
        return
    remedy = (
        "Open the link again and paste what it leads to. If this repeats, one server may be posing "
        "as another: stop and tell its operator. No option allows this."
    )
    if is_near:  # As at monday.com, whose iss lacks the issuer's path.
        remedy = (
            "That is on the provider's own origin. If it is how this provider names itself, give "
            f"the same address to exchange with --callback-iss {shlex.quote(redactor.url(iss))} "
            "added. That gives up telling the issuers on that origin apart: ask the person first."
        )
    raise McpOAuthError(
        Failure.ISS_MISMATCH,
        f"The address is from {redactor.quote(iss)}, but the login was started with "
        f"{redactor.url(metadata.issuer)}. Nothing was sent.",
        remedy,
        needs_person=is_near,
    )


def _bad(code: Code, fault: str) -> McpOAuthError:
    return McpOAuthError(code, f"The paste {fault}.", _PASTE_AGAIN)


def _refused(refusal: Refusal, redactor: Redactor) -> McpOAuthError:
    if refusal.error in ("invalid_scope", "invalid_target"):
        return refusal.as_error(redactor)
    denied = _denied(f" The provider says {refusal.words(redactor)}.")
    if refusal.error not in _FAULTS_OF_THE_LINK:
        return denied
    remedy = (
        "The same link would be refused again. Go by what the provider says, and check the app's "
        "settings there, before you repeat the login."
    )
    return replace(denied, remedy=remedy)


def _denied(says: str = "") -> McpOAuthError:
    return McpOAuthError(
        Failure.ACCESS_DENIED,
        f"The provider or the person refused the login.{says}",
        "If that was a slip, open the same link again and approve.",
    )
