"""Findings about a grant that more than one folder holds."""

from collections.abc import Iterator

from .. import redact
from ..codes import Notice
from ..credential.evidence import OnDisk
from ..home.server import Server
from ..machine.homes import command_to_share
from ..results import Finding
from ..store.home_dir import HomeDir


def of_copies(server: Server, disk: OnDisk) -> Iterator[Finding]:
    here, agent, copies = server.home, server.words.name, disk.copies
    if copies.holder and not disk.uses_key:
        message = (
            f"This is a copy of the login in {_shown(copies.holder)}. We never refresh a copy, but "
            f"a {agent} that reads it will at expiry, and that can end the login for both."
        )
        yield _ways_out(server, message, copy=here, holder=copies.holder, is_here=True)
    for copy in () if copies.holder else copies.others:
        message = (
            f"There is a copy of this login in {_shown(copy)}. A {agent} that reads it will "
            "refresh at expiry, and that can end the login for both."
        )
        yield _ways_out(server, message, copy=copy, holder=here, is_here=False)


def _ways_out(
    server: Server, message: str, copy: HomeDir, holder: HomeDir, is_here: bool
) -> Finding:
    name = server.name
    take_over = copy.command("diagnose", name, "--write", "--take-over")
    command, share = command_to_share(holder, name, copy), "by the command"
    if "--print-config" in command:
        share = f"with `{copy.command('logout', name)}`, which revokes nothing, and then the entry "
        share += "that the command prints"
    remedy = (
        f"Either share the original, {share}. Or make the copy the holder, which removes the "
        f"original: `{take_over}`. Ask the person which."
    )
    return Finding.of(
        Notice.LOGIN_COPIED,
        message,
        redact.printable(remedy),
        redact.printable(command),
        needs_person=True,
        severity="error" if is_here else "warning",
    )


def _shown(home: HomeDir) -> str:
    return redact.printable(str(home.path))
