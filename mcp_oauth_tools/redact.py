"""Keeps secrets out of what we print, and turns a server's words into inert text."""

import re

from . import inert

MASK = "[hidden]"
SHORTEST_SECRET = 6
_SHORTEST_FRAGMENT = 12
_LONGEST_QUOTE = 200
_LONGEST_LABEL = 80


_WORD = re.compile(rf"[\w.~+=%-]{{{_SHORTEST_FRAGMENT},}}")
_OPAQUE = re.compile(r"eyJ[\w.-]{10,}|(?=[\w+=-]*\d)[\w+=-]{32,}")
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?")
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\](?:\([^()]*\))?|[<>\[\]`*]")
_URL = re.compile(r"https?://\S+")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,15}\d?|[A-Z]{1,8}|\d{1,4}")
# Such a name's value looks random, and only picks something, as Supabase's project_ref does.
_IDENTIFIER = re.compile(
    r"(?i)(?:project|workspace|team|tenant|org|organi[sz]ation)[-_]?(?:id|ref)?$"
)
_LIKE_A_SECRET = re.compile(
    r"(?i)pass|pwd|cred|session|signature|access.?code|(?<![a-z])(?:sig|pin)\b"
)
_USERINFO = re.compile(r"(?<=//)[^/]*@")


class Secret(str):
    """A string that is a credential. Its repr hides it."""

    def __repr__(self) -> str:
        return MASK


def is_secret_name(name: str) -> bool:
    """Say whether a header, a parameter or a variable is named like a credential."""
    return re.search(r"auth|key|token|secret|password|cookie", name, re.IGNORECASE) is not None


def are_plain_words(value: str) -> bool:
    """Say whether a value is too much like language to be a credential."""
    return all(map(_PLAIN_WORD.fullmatch, re.findall(r"[^\W_]+", value)))


def may_be_secret(name: str, value: str) -> bool:
    """Say whether a header or a parameter has to stay out of a config that others may read."""
    is_named_so = is_secret_name(name) or _LIKE_A_SECRET.search(name) is not None
    return is_named_so or not (_IDENTIFIER.search(name) or are_plain_words(value))


def printable(text: str) -> str:
    """Give one line, with no terminal escapes, control characters or invisible ones."""
    spaced = " ".join(_ESCAPES.sub("", text).split())
    return "".join(character for character in spaced if character.isprintable())


class Redactor:
    """Makes text fit to print. It knows the secrets of one server, and hides those."""

    def __init__(self, *secrets: str | None) -> None:
        self._secrets: set[str] = set()
        self.add(*secrets)

    def add(self, *secrets: str | None) -> None:
        self._secrets.update(filter(None, secrets))

    def including(self, *more: str | None) -> "Redactor":
        """Make a copy that knows these too. What the copy learns is forgotten with it."""
        return Redactor(*self._secrets.copy(), *more)

    def mask(self, text: str) -> str:
        """Hide every secret, and every word that holds a sizeable piece of one."""
        secrets = sorted(self._secrets.copy(), key=len, reverse=True)
        for secret in secrets:
            if len(secret) >= SHORTEST_SECRET:
                text = text.replace(secret, MASK)
        everything = "\n".join(secrets)

        def hide_fragment(word: re.Match[str]) -> str:
            starts = range(len(word[0]) - _SHORTEST_FRAGMENT + 1)
            pieces = (word[0][start : start + _SHORTEST_FRAGMENT] for start in starts)
            return MASK if any(piece in everything for piece in pieces) else word[0]

        return _WORD.sub(hide_fragment, text)

    def url(self, address: str) -> str:
        """Give a URL without the parts where keys travel: userinfo, query and fragment."""
        public = _USERINFO.sub("", re.split(r"[?#]", address, maxsplit=1)[0])
        return self.mask(printable(public[:2000]))

    def is_showable(self, address: str) -> bool:
        """Say whether a command may hold this URL. Without its query it names another server."""
        return self.url(address) == address

    def label(self, name: str) -> str:
        """Make an outside name short, inert and free of secrets. In prose, put it in quotes."""
        text = self.mask(_inert(name).replace("://", " "))
        return text.strip()[:_LONGEST_LABEL] or MASK

    def quote(self, words: object) -> str:
        """Make outside text short, inert and free of secrets, and put it in quotation marks."""
        text = _inert(str(words)[:1000])
        text = self.mask(_URL.sub(lambda found: self.url(found[0]), text))
        text = _OPAQUE.sub(MASK, text).strip()
        return f'"{text[:_LONGEST_QUOTE]}{"..." if len(text) > _LONGEST_QUOTE else ""}"'


def _inert(text: str) -> str:
    """Remove markup, and anything that would end a quotation."""
    return inert.without_triggers(_MARKUP.sub("", printable(text)).replace('"', "'"))
