#!/usr/bin/env python3
"""Usage: diagnose-oauth-mcp.py [NAME] [--mcp-url URL] [--token-endpoint URL] [--write]

Runs `mcp-oauth diagnose --branch`, which ends its report with a line BRANCH=<VERDICT>.
"""

import importlib.util
import os
import shutil
import sys

ARGUMENTS = ["diagnose", "--branch", *sys.argv[1:]]

# An agent's PATH often lacks the folder that pipx and `pip install --user` use.
program = shutil.which("mcp-oauth") or shutil.which(os.path.expanduser("~/.local/bin/mcp-oauth"))
if program:
    os.execv(program, [program, *ARGUMENTS])
if importlib.util.find_spec("mcp_oauth_tools"):
    os.execv(sys.executable, [sys.executable, "-m", "mcp_oauth_tools", *ARGUMENTS])
sys.exit(
    "mcp-oauth is not installed. With Python 3.11 or newer, run `pipx install PATH`, where PATH\n"
    "is a checkout or a wheel of mcp-oauth, or git+ and the URL of its repository."
)
