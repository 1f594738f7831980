"""Our edits of config.yaml and .env, at their size limits."""

MIB = 2**20


def padded(size):
    return "# " + "x" * (size - 3) + "\n"


def test_an_entry_that_would_pass_the_limit_is_printed_and_not_written(home, provider):
    home.config.write_text(padded(5 * MIB - 20))
    finding = home.login(provider).findings["config_not_edited"]
    assert ("5 MiB" in finding["message"], provider.url in finding["remedy"]) == (True, True)
    assert home.config.stat().st_size == 5 * MIB - 20


def test_a_key_that_would_pass_the_limit_changes_nothing(home, provider):
    (home.path / ".env").write_text(padded(MIB - 20))
    result = home.json("use-key", "notes", provider.url, stdin=provider.add_key())
    assert (result.error["code"], (home.path / ".env").stat().st_size) == (
        "file_too_large",
        MIB - 20,
    )
    assert not home.config.exists()
