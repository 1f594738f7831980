"""Every auth/* scenario of the official conformance suite."""

import json
import re
import subprocess
import sys

import pytest

from tests.interop.programs import CONFORMANCE, NODE
from tests.support.home import ROOT

# Here the suite wants a refusal, and a crash would pass too. So the cause is checked.
REFUSALS = {
    "auth/resource-mismatch": "resource_mismatch",
    "auth/iss-supported-missing": "iss_missing",
    "auth/iss-wrong-issuer": "iss_mismatch",
    "auth/iss-unexpected": "iss_mismatch",
    "auth/iss-normalized": "iss_mismatch",
    "auth/metadata-issuer-mismatch": "issuer_mismatch",
    "auth/scope-retry-limit": "insufficient_scope",
}


def conformance(*args):
    return subprocess.run([NODE, CONFORMANCE, *args], capture_output=True, text=True, cwd=ROOT)


SCENARIOS = dict(re.findall(r"- (auth/\S+) \[(.*)\]", conformance("list", "--client").stdout))
RUNS = [
    (scenario, version)
    for scenario, versions in SCENARIOS.items()
    for version in versions.split(",")[-2:]
]


def test_the_suite_has_33_scenarios():
    assert len(SCENARIOS) == 33
    assert REFUSALS.keys() <= SCENARIOS.keys()


@pytest.mark.parametrize(("scenario", "version"), RUNS)
def test_scenario(scenario, version, tmp_path):
    driver = f"{sys.executable} -m tests.interop.conformance_driver"
    options = ["--scenario", scenario, "--timeout", "90000", "--output-dir", tmp_path]
    options += [] if version == "extension" else ["--spec-version", version]
    done = conformance("client", "--command", driver, *options)

    assert done.returncode == 0, done.stdout + done.stderr
    (results,) = tmp_path.rglob("checks.json")
    statuses = {check["status"] for check in json.loads(results.read_text())}
    assert statuses - {"INFO"} == {"SUCCESS"}, done.stdout + done.stderr
    expected = f"refused: {REFUSALS[scenario]}" if scenario in REFUSALS else ""
    assert results.with_name("stderr.txt").read_text().strip() == expected
