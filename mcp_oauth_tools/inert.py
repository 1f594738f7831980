"""Makes text safe to send through Hermes, which acts on paths, tags and phrases in it."""

import re

# These patterns are compiled on first use, which a healthy check never comes to.
# Where a space ends the effect: a tag, a mention of everyone, an image, or a [[directive]].
_TRIGGER = (
    r"(?i)MEDIA(?=:(?!\s*[^\W_]{2}))|@(?=everyone|(?:here|channel|all|room)\b)"
    r"|<(?=[!@]|img|at\b)|[!\[](?=\[)"
)
_TRIGGER_IN_A_URL = r"(?i)(?<=MEDIA):|(?<=[!\[])\[|[<@]"
# Hermes attaches a file whose path has an extension, unless that is within backticks.
_PATH = r"(?<![/:\w.])(?:~?/|[A-Za-z]:[/\\])[\w.\-/\\]*"
_EXTENSION = r"[\w.\-]\.\w"
_PIECE = rf"(?m)`[^`\n]+`|(?P<url>https?://[^\s`]+)|(?P<command>^mcp-oauth .*)|{_PATH}|`"
# With one of these in an error, Hermes reconnects, and a later Hermes drops the error.
_RECONNECTS = (
    r"(?i)(?:expired|unknown) (?=session)|session (?=expired|not found|terminated)|end (?=of file)"
    r"|closed(?: (?=resource)|(?=resourceerror))|(?:connection|transport is) (?=closed)"
    r"|broken (?=pipe)"
)


def text(words: str) -> str:
    """Make the words inert. A link still leads to the same place, and a command still runs."""
    defused = without_triggers(re.sub(_PIECE, _defused, words))
    return re.sub(_RECONNECTS, lambda start: f"{start[0].rstrip()}-", defused)


def without_triggers(words: str) -> str:
    return re.sub(_TRIGGER, r"\g<0> ", words)


def _defused(piece: re.Match[str]) -> str:
    whole = piece[0]
    if piece["url"]:
        escaped = re.sub(_PATH, _without_dots, whole)
        return re.sub(_TRIGGER_IN_A_URL, lambda sign: f"%{ord(sign[0]):X}", escaped)
    if whole == "`":  # One that is left over would pair with one of ours.
        return "'"
    if whole.startswith("`") or not ("`" in whole or any(map(_is_file, re.findall(_PATH, whole)))):
        return whole
    code = whole.rstrip(".")
    return "`" + code.replace("`", "'") + "`" + whole[len(code) :]


def _without_dots(path: re.Match[str]) -> str:
    return path[0].replace(".", "%2E") if _is_file(path[0]) else path[0]


def _is_file(path: str) -> bool:
    return re.search(_EXTENSION, path) is not None
