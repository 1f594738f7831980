"""The JWTs that we sign: client assertions (RFC 7523) and DPoP proofs (RFC 9449).

cryptography and joserfc are slow to import, so only a login that signs imports this module.
"""

import secrets
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from .. import clock
from ..codes import Reason
from ..errors import McpOAuthError
from ..models import ClientKey, sha256_url

_ASSERTION_LIFE = 120
_CURVE_ALGORITHMS = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_RSA_ALGORITHMS = ("RS256", "PS256", "RS384", "PS384", "RS512", "PS512")


def client_assertion(own: ClientKey, client_id: str, audience: str, accepted: list[str]) -> str:
    try:
        private = serialization.load_pem_private_key(own.pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    key: ECKey | RSAKey
    if isinstance(private, rsa.RSAPrivateKey):
        key = RSAKey.import_key(private)
        algorithm = next((name for name in _RSA_ALGORITHMS if name in accepted), "RS256")
    elif (
        isinstance(private, ec.EllipticCurvePrivateKey) and private.curve.name in _CURVE_ALGORITHMS
    ):
        key, algorithm = ECKey.import_key(private), _CURVE_ALGORITHMS[private.curve.name]
    else:
        raise McpOAuthError(
            Reason.CREDENTIAL_FILE,
            "The private key is not an unencrypted RSA or NIST-curve key in PEM form.",
            "Repeat the login with --private-key FILE added, for a file that holds such a key.",
        )
    claims = {"iss": client_id, "sub": client_id, "aud": audience, **_fresh()}
    claims["exp"] = claims["iat"] + _ASSERTION_LIFE
    names = {"kid": own.id, "x5t#S256": own.certificate and _thumbprint(own.certificate)}
    header = {"alg": algorithm} | {name: value for name, value in names.items() if value}
    return jwt.encode(header, claims, key, algorithms=[algorithm])


def _thumbprint(pem: str) -> str:
    """Give a certificate's x5t#S256 (RFC 7515 §4.1.8)."""
    try:
        certificate = x509.load_pem_x509_certificate(pem.encode())
    except ValueError:
        raise McpOAuthError(
            Reason.CREDENTIAL_FILE,
            "The certificate is not one in PEM form.",
            "Repeat the login with --certificate FILE added, for a file that holds one.",
        ) from None
    return sha256_url(certificate.public_bytes(serialization.Encoding.DER))


class ProofKey:
    def __init__(self, pem: str) -> None:
        self._key = ECKey.import_key(pem)

    @staticmethod
    def generate() -> str:
        return ECKey.generate_key("P-256").as_pem(private=True).decode()

    @property
    def thumbprint(self) -> str:
        return self._key.thumbprint()

    def sign(self, claims: dict[str, str]) -> str:
        header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": self._key.as_dict(private=False)}
        return jwt.encode(header, {**claims, **_fresh()}, self._key)


def _fresh() -> dict[str, Any]:
    return {"jti": secrets.token_hex(16), "iat": int(clock.now())}
