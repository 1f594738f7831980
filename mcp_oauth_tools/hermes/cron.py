"""Hermes' cron: our keepalive job, and the toolsets of every job."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import clock, redact
from ..codes import Exit, Failure
from ..errors import Finding, McpOAuthError
from ..files import user_files
from ..files.edits import at
from ..files.folder import MIB
from ..home.additions import INTERVAL, NOWHERE, CronJob
from ..home.launch import run_as_owner
from ..models import parse_json
from ..redact import Redactor
from ..store.home_dir import HomeDir
from .release import Release
from .toolsets import Words

_NAME = "mcp-oauth"
_SCRIPT = "mcp-oauth-keepalive.sh"
_MARK = "# Written by `mcp-oauth setup`, which writes it again."
_TEST_REQUEST = ".test-alert"
_VERDICTS = (Exit.DONE, Exit.PERSON_NEEDED, Exit.SETUP_BROKEN, Exit.INCONCLUSIVE)
_FILE = "cron/jobs.json"
_SIZE_LIMIT = 16 * MIB
_TOOLSETS = "enabled_toolsets"
_PATIENCE = 30


class HermesCron:
    """Our job in Hermes' cron. It is read from the file, and changed only by `hermes cron`."""

    name, title = "hermes", "Hermes' cron"

    def __init__(self, home: HomeDir, release: Release, environ: Mapping[str, str]) -> None:
        self._home = home
        self._release = release
        self._environ = environ
        self._scripts = home.folder / "scripts"

    @property
    def path(self) -> Path:
        return self._scripts.path / _SCRIPT

    @property
    def is_available(self) -> bool:
        return self._release.program is not None or self.job is not None

    @property
    def job(self) -> CronJob | None:
        if (record := self._record()) is None:
            return None
        deliver, error = record.get("deliver") or NOWHERE, record.get("last_delivery_error")
        return CronJob(
            deliver=None if deliver == NOWHERE else redact.printable(str(deliver)),
            delivery_error=Redactor().quote(error) if error else None,
            is_ours=self._is_script_ours,
        )

    def findings(self) -> Iterator[Finding]:
        return iter(())

    def install(self, program: list[str], deliver: str | None, dry_run: bool) -> bool:
        """Make or update the job. Without `deliver`, a job that is there keeps its own."""
        record, asks = self._record(), []
        chat = deliver or (record or {}).get("deliver") or NOWHERE
        if record is None:
            what = ["--name", _NAME, "--script", _SCRIPT, "--no-agent", f"--deliver={chat}"]
            asks.append(["create", f"every {INTERVAL // clock.MINUTE}m", *what])
        elif chat != record.get("deliver"):
            asks.append(["edit", str(record["id"]), f"--deliver={chat}"])
        if record and not record.get("enabled", True):
            asks.append(["resume", str(record["id"])])
        script = _script(self._home, program, has_readers=chat != NOWHERE)
        is_stale = self._is_script_ours and self._scripts.contents(_SCRIPT) != script
        if not dry_run:
            if is_stale:
                self._scripts.write(_SCRIPT, script, 0o700)
            for ask in asks:
                self._run(*ask, is_done=lambda: (self._record() or {}).get("deliver") == chat)
        return is_stale or bool(asks)

    def remove(self, dry_run: bool) -> bool:
        record = self._record()
        if not (self._is_script_ours and (record or self._scripts.contents(_SCRIPT))):
            return False
        if not dry_run:
            if record:
                self._run("remove", str(record["id"]), is_done=lambda: self._record() is None)
            self._scripts.remove(_SCRIPT)
        return True

    def send_test_alert(self) -> None:
        """Have the job itself send one, so that its script and its delivery are tried too."""
        state, record = self._home.state, self._record() or {}
        state.write(_TEST_REQUEST, b"")
        try:
            self._run("run", str(record["id"]), is_done=lambda: True)
            has_run = state.status(_TEST_REQUEST) is None
        finally:
            state.remove(_TEST_REQUEST)
        record = self._record() or {}
        fault = record.get("last_delivery_error") or record.get("last_error")
        if fault or not has_run:
            cause = f"Hermes says {Redactor().quote(fault)}." if fault else "The job did not run."
            remedy = "Check --deliver, and that Hermes is set up for that chat."
            raise McpOAuthError(Failure.ALERT_FAILED, f"No alert was sent. {cause}", remedy)

    @property
    def _is_script_ours(self) -> bool:
        """Whether we may rewrite the script. A hand-written one may serve other profiles too."""
        script = self._scripts.contents(_SCRIPT)
        return script is None or _MARK.encode() in script

    def _record(self) -> dict[str, Any] | None:
        jobs = _jobs_of(self._home)
        return next((job for job in jobs if job.get("script") == _SCRIPT and "id" in job), None)

    def _run(self, *words: str, is_done: Callable[[], bool]) -> None:
        """Run `hermes cron`. It exits with 0 after some failures, so the file has the last word."""
        # Without this, it would go on from the root to the profile that is active.
        is_led_on = self._home.folder.status("active_profile") is not None
        profile = ["--profile", "default"] if is_led_on else []
        command = [str(self._release.program or "hermes"), *profile, "cron", *words]
        variables = {"HERMES_HOME": str(self._home.path)}
        output = run_as_owner(self._home, command, self._environ, variables)
        if not is_done():
            message = f"`hermes cron {words[0]}` had no effect. It says {Redactor().quote(output)}."
            raise McpOAuthError(Failure.SETUP_FAILED, message, "Mend that, and run setup again.")


def toolset_changes(home: HomeDir, change: Callable[[Words], Words]) -> list[str]:
    """Give what `change` would do to the jobs' toolsets, as the lines of a diff."""
    return [
        redact.printable(f"+ the cron job {job.get('name')}: {job[_TOOLSETS]}")
        for job in _changed(_jobs_of(home), change)
    ]


def change_toolsets(home: HomeDir, change: Callable[[Words], Words]) -> None:
    """Change the jobs' toolsets. `hermes cron edit` cannot, so take the lock that it would."""

    def rewritten(data: bytes) -> bytes:
        document = parse_json(data, strict=False)
        return (
            json.dumps(document, indent=2).encode()
            if _changed(_jobs_in(document), change)
            else data
        )

    if toolset_changes(home, change):
        with (home.folder / "cron").lock(".jobs.lock", _PATIENCE):
            user_files.rewrite(home.folder, _FILE, rewritten, _SIZE_LIMIT)


def _script(home: HomeDir, program: list[str], has_readers: bool) -> bytes:
    # A change is told only once, so it is not asked for where no one would read it.
    options = ["--only-changes"] if has_readers else []
    keepalive = shlex.join([*program, "keepalive", *options])
    return f"""\
{_MARK}
home={shlex.quote(str(home.path))}
home=${{HERMES_HOME:-$home}}  # A clone of this profile looks after itself.
{keepalive} --home "$home"
# Hermes reports any other exit than 0 as a failed job, and these are verdicts.
case $? in {" | ".join(map(str, _VERDICTS))}) ;; *) exit 1 ;; esac
if rm "$home/mcp-oauth/{_TEST_REQUEST}" 2>/dev/null; then
  echo 'This is a test from mcp-oauth. When a login needs a person, its link will arrive here.'
fi
""".encode()


def _jobs_of(home: HomeDir) -> list[dict[str, Any]]:
    return _jobs_in(parse_json(home.read(home.path / _FILE, _SIZE_LIMIT) or b"", strict=False))


def _changed(jobs: list[dict[str, Any]], change: Callable[[Words], Words]) -> list[dict[str, Any]]:
    """Change the jobs in place, and list those that differ now."""
    changed = []
    for job in jobs:
        if isinstance(words := job.get(_TOOLSETS), list) and (new := change(words)) != words:
            job[_TOOLSETS] = new
            changed.append(job)
    return changed


def _jobs_in(document: object) -> list[dict[str, Any]]:
    listed = document if isinstance(document, list) else at(document, ()).get("jobs")
    return [job for job in listed if isinstance(job, dict)] if isinstance(listed, list) else []
