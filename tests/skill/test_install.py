"""skill install."""

import json

from mcp_oauth_tools.models import digest
from tests.support.home import ROOT


class TestSkillInstall:
    def test_it_can_be_run_again(self, home):
        first, second = (home.json("skill", "install").json for _ in range(2))
        folder = home.path / "skills/mcp-oauth"
        assert (second["written"], second["unchanged"]) == ([], first["written"])
        assert len(first["written"]) == len([*ROOT.glob("references/*")]) + 2
        for name in first["written"]:
            assert (folder / name).read_bytes() == (ROOT / name).read_bytes()

    def test_an_edit_is_kept_until_forced(self, home, tmp_path):
        install = ("skill", "install", "--to", tmp_path / "skills")
        home.run(*install)
        skill = tmp_path / "skills/mcp-oauth/SKILL.md"
        skill.write_text("mine")
        assert (home.json(*install).error["code"], skill.read_text()) == ("skill_edited", "mine")
        assert home.json(*install, "--force").json["written"] == ["SKILL.md"]

    def test_an_earlier_versions_file_is_replaced(self, home):
        home.run("skill", "install")
        folder = home.path / "skills/mcp-oauth"
        (folder / "SKILL.md").write_text("old")
        manifest = {"format": 1, "digests": {"SKILL.md": digest(b"old")}}
        (folder / ".installed.json").write_text(json.dumps(manifest))
        assert home.json("skill", "install").json["written"] == ["SKILL.md"]
