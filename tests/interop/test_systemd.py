from tests.support.manual import code_blocks


def test_the_documented_units_are_valid(home, tmp_path):
    units = []
    for text in code_blocks("docs/unattended.md", "ini"):
        units.append(tmp_path / text.splitlines()[0].removeprefix("# "))
        units[-1].write_text(text)
    env = {"HOME": str(home.install_for_user()), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = home.run("--user", "verify", *units, program=["systemd-analyze"], env=env)
    assert (len(units), result.code, result.err) == (2, 0, "")
