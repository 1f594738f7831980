"""demo."""

from importlib.util import find_spec

import click

from ..codes import Exit, Failure
from ..errors import McpOAuthError
from .common import Run, Subcommand, example, shared
from .output import Piece, emit_json


@click.command(cls=Subcommand, epilog=example("mcp-oauth demo"))
@shared("json")
def demo(run: Run) -> int:
    """Run a login and each of four verdicts against a practice server on this machine."""
    if not find_spec("mcp_types"):
        raise McpOAuthError(
            Failure.EXTRA_MISSING,
            "The demo's practice server needs the official MCP SDK, version 2.",
            'Install mcp-oauth with its demo extra. In a checkout: pip install ".[demo]"',
        )
    from ..demo.story import play

    out, scenes = run.out, []
    for scene in play():
        scenes.append(scene)
        out.prose(scene.narration, Piece(f"{len(scenes)}.", "bold magenta"), hang=True)
        out.line()
        out.command(f"$ {scene.command}", indent=3)
        for line in scene.output.splitlines():
            if text := line.strip():
                out.prose(text, indent=3 + line.index(text))
            else:
                out.line()
        out.line()
    if run.as_json:
        emit_json({"scenes": scenes})
    return Exit.DONE
