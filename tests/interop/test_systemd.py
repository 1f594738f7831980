from tests.support import systemctl
from tests.support.manual import code_blocks


def test_the_documented_units_are_valid(home, tmp_path):
    units = []
    for text in code_blocks("docs/unattended.md", "ini"):
        units.append(tmp_path / text.splitlines()[0].removeprefix("# "))
        units[-1].write_text(text)
    env = {"HOME": str(home.install_for_user()), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = home.run("--user", "verify", *units, program=["systemd-analyze"], env=env)
    assert (len(units), result.code, result.err) == (2, 0, "")


def test_the_units_of_setup_are_valid_and_keep_odd_text_whole(home, tmp_path):
    systemctl.provide(home)
    (odd := tmp_path / 'my 100%h "$HOME" \\ home').mkdir()
    home.run("setup", "--home", odd, env={"HTTPS_PROXY": "http://me:p%40ss@proxy.test"})
    units = sorted(home.user.glob(".config/systemd/user/*"))
    env = {"XDG_RUNTIME_DIR": str(tmp_path)}
    result = home.run("--user", "verify", *units, program=["systemd-analyze"], env=env)
    assert (len(units), result.code, result.err) == (2, 0, "")
    env["SYSTEMD_LOG_LEVEL"] = "debug"  # It then prints the units as it has read them.
    read = home.run(
        "--user", "verify", units[0], program=["systemd-analyze"], env=env, expect=0
    ).out
    assert "Environment: HTTPS_PROXY=http://me:p%40ss@proxy.test" in read
    assert r"my 100%h \"\$\$HOME\" \\ home" in read
