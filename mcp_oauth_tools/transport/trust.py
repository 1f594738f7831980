"""Whose certificates are believed."""

import functools
import os
import ssl
import sys


@functools.cache
def in_none() -> ssl.SSLContext:
    """Make a context with no CA loaded, since httpcore wants one even for plain HTTP."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def context(verify: bool | str, client_cert: tuple[str, ...]) -> ssl.SSLContext:
    """Give the context for these files, which are read again once one of them is renewed.

    `verify` names a CA's file or folder, which is then the only one.
    """
    paths = [each for each in (verify, *client_cert[:2]) if isinstance(each, str)]
    return _loaded(verify, client_cert, tuple(map(os.path.getmtime, paths)))


@functools.lru_cache(maxsize=32)
def _loaded(verify: bool | str, client_cert: tuple[str, ...], _: object) -> ssl.SSLContext:
    made = _system_and_bundle() if verify is True else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if verify is False:
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    elif verify is not True:
        made.load_verify_locations(*((None, verify) if os.path.isdir(verify) else (verify,)))
    # A company often hands out only the intermediate CA that its proxy signs with.
    made.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if client_cert:
        certificate, key, passphrase = (*client_cert, "", "")[:3]
        # Given no passphrase at all, OpenSSL would prompt for one.
        made.load_cert_chain(certificate, key or None, passphrase)
    return made


def _system_and_bundle() -> ssl.SSLContext:
    import certifi
    import truststore

    made = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    made.load_verify_locations(certifi.where())
    if sys.platform == "darwin":
        return made
    # Elsewhere truststore only finds the store and loads it, but does so for each connection, at
    # 20 ms a time. So it does that once here, and we keep the context that it has filled.
    made.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost")
    return made._ctx
