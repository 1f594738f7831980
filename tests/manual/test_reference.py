"""The manual lists what the program has: no more, and no less."""

import json
import re
import shlex
import sys

import pytest

from mcp_oauth_tools.cli.main import COMMANDS
from mcp_oauth_tools.codes import Failure, Notice, Reason, Trait, Verdict
from tests.support.home import ROOT, approve
from tests.support.manual import code_words, example_under, first_column, rows_under, text_of

NAMES = [name.replace("skill", "skill install") for group in COMMANDS.values() for name in group]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("references/*.md")]
VERDICTS, JSON = "references/verdicts.md", "references/json.md"


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", text))


def documented_flags(heading):
    return flags_in(" ".join(first_column("docs/commands.md", heading)))


def second_column(page, heading):
    return {word: row[1] for row in rows_under(page, heading) for word in code_words(row[0])}


def test_every_verdict_and_its_exit():
    assert first_column(VERDICTS, "Verdicts") == first_column("SKILL.md", "Verdicts") == {*Verdict}
    rows = re.findall(r"^\| (\d) \| (.*)", text_of(JSON), re.MULTILINE)
    documented = {(name, int(code)) for code, text in rows for name in code_words(text)}
    assert documented == {(each, each.exit(saved)) for each in Verdict for saved in (True, False)}


def test_every_reason_and_its_verdict():
    assert second_column(VERDICTS, "Reasons") == {each: each.verdict for each in Reason}


def test_every_finding_and_its_severity():
    usual = {
        code: text.split(",")[0].split()[0]
        for code, text in second_column(VERDICTS, "Findings").items()
    }
    assert usual == {each: each.severity for each in Notice}


def test_every_error_code_and_its_exit():
    # Each of these becomes another code, a finding or nothing before anyone sees it.
    shown = {*Failure} - {Failure.CANCELLED, Failure.SLOW_DOWN}
    assert second_column(JSON, "Errors") == {each: str(each.exit) for each in shown}
    assert first_column("SKILL.md", "Errors") <= shown


def test_every_code_of_an_outage():
    listed = re.search(r"These codes are an outage[^:]*:([^.]*)", text_of(JSON))[1]
    assert set(code_words(listed)) == {c for c in (*Reason, *Failure) if c.has(Trait.OUTAGE)}


def test_every_code_is_in_use():
    source = "".join(path.read_text() for path in ROOT.glob("mcp_oauth_tools/**/*.py"))
    used = set(re.findall(r"\b(Reason|Failure|Notice)\.([A-Z_]+)", source))
    assert used == {(type(each).__name__, each.name) for each in (*Reason, *Failure, *Notice)}


@pytest.mark.parametrize("name", NAMES)
def test_every_option(home, name):
    shown = home.run(*name.split(), "--help").out
    options, example = shown.split("Options:")[1].split("Example:")
    assert f"mcp-oauth {name}" in example
    assert max(map(len, shown.splitlines())) <= 80
    names = " ".join(re.findall(r"^  (-\S+(?: / \S+)?)", options, re.MULTILINE))
    own = flags_in(names) - documented_flags("Common options")
    if name in ("authorize", "register"):
        assert own < documented_flags("login")
    else:
        assert own == documented_flags(name)


def test_every_command_that_a_page_shows_exists(home):
    helps = {name.split()[0]: home.run(*name.split(), "--help").out for name in NAMES}
    text = "\n".join(page.read_text() for page in PAGES)
    shown = re.findall(r"(?:^|`)mcp-oauth ([a-z-]+)([^`\n']*)", text, re.MULTILINE)
    commands = [(name, rest) for name, rest in shown if "--" in rest or name in helps]
    assert len(commands) > 50
    for name, rest in commands:
        assert flags_in(rest) <= flags_in(helps[name]), (name, rest)


def test_every_field(home, provider):
    callback = approve(home.authorize("notes", provider.url))
    arguments = {
        "discover": [provider.url],
        "exchange": [callback],
        "env": [],
        "rename": ["notes", "other"],
        "remove": ["other"],
        "skill install": [],
        "setup": ["--dry-run"],
    }
    order = {"exchange": -1, "rename": 1, "remove": 2}
    rows = {row[0].strip("`"): code_words(row[1]) for row in rows_under(JSON, "Output")}
    for name in sorted(rows.keys() & {*NAMES}, key=lambda name: order.get(name, 0)):
        assert list(home.json(*name.split(), *arguments.get(name, ["notes"])).json) == rows[name]


def test_the_whole_report(home, provider, clock):
    provider.reveals, provider.person = "id_token", {"email": "ops@example.com"}
    home.login(provider, name="linear")
    clock.skip(7 * 86400)
    provider.revoke_grants()
    real = home.diagnose(name="linear").out.replace(provider.origin, "https://mcp.linear.app")
    shown = example_under(JSON, "A report")
    assert json.loads(re.sub(r"\d{10}\.\d+", "0", real)) == json.loads(
        re.sub(r"\d{10}\.\d+", "0", shown)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if page.parent.name == "references":  # The installed skill has no docs/.
            assert target.resolve().parent == page.parent
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_python_login_example(home, provider):
    example = example_under("docs/python-api.md", "Log in")
    process = home.start("-c", example, provider.url, program=[sys.executable])
    link = next(line for line in process.stdout if line.startswith("http"))
    result = home.finish(process, approve(link.strip()) + "\n")
    assert (result.code, result.out.splitlines()[-1]) == (0, "TOKEN_OK read")


def test_the_sample_client_document_fits_a_login(home, provider):
    sample = json.loads(text_of("references/client-metadata.json"))
    provider.metadata["client_id_metadata_document_supported"] = True
    provider.add_client(sample["client_id"], "none")
    home.login(provider, "--client-metadata-url", sample["client_id"])
    assert {**home.read("client.json"), "application_type": "native"}.items() >= sample.items()


@pytest.mark.usefixtures("logged_in")
def test_the_crontab_line_works_with_crons_environment(home, provider):
    command = example_under("docs/unattended.md", "cron").split(maxsplit=5)[5]
    user = home.install_for_user()
    home.expire(after=60)
    bare = ["env", "-i", f"HOME={user}", "PATH=/usr/bin:/bin", "sh", "-c", command]
    result = home.run(program=bare)
    assert (result.code, result.out, len(provider.refreshes)) == (0, "", 1)


@pytest.mark.usefixtures("logged_in")
def test_the_kubernetes_jobs_command(home):
    job = example_under("docs/unattended.md", "A Kubernetes CronJob")
    command = re.search(r"command: \[(.*)\]", job)[1].split(", ")
    assert home.follow(shlex.join(command)).ruling == ("TOKEN_OK", "accepted")


def test_every_file_and_name_in_the_architecture_exists():
    text, package = text_of("docs/architecture.md"), ROOT / "mcp_oauth_tools"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(paths) > 50
    assert [p for p in paths if not ((package / p).exists() or (ROOT / p).exists())] == []
    for name, path in re.findall(r"`(\w+)` in `([\w/]+\.py)`", text):
        file = package / path if (package / path).exists() else ROOT / path
        assert re.search(rf"\b{name}\b", file.read_text()), (name, path)
