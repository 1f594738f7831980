"""Stands in for `systemctl --user`, since no container has a user's systemd running."""

_SCRIPT = """#!/bin/sh
echo "$*" >> "$HOME/systemctl.log"
case $2 in
  enable) touch "$HOME/is-active" ;;
  disable) rm -f "$HOME/is-active" ;;
  is-active) test -e "$HOME/is-active" ;;
esac
"""


def provide(home):
    """Returns the file that lists its calls."""
    (folder := home.user / "bin").mkdir()
    (folder / "systemctl").write_text(_SCRIPT)
    (folder / "systemctl").chmod(0o755)
    home.env["PATH"] = f"{folder}:{home.env['PATH']}"
    return home.user / "systemctl.log"
