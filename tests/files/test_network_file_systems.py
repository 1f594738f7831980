import fcntl

from tests.support import injected


def test_a_busy_lock_may_be_eacces_and_a_folder_may_have_no_fsync(home, provider):
    home.inject(injected.as_on_a_network_file_system)
    home.login(provider)
    provider.drop_access_tokens()
    with open(home.file("json.refresh.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert home.diagnose("--write", "--timeout", 0.5).ruling == ("INCONCLUSIVE", "lock_timeout")
    assert home.diagnose("--write").ruling == ("REFRESH_FIXED", "token_rejected")
