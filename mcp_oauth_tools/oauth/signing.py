"""The JWTs that we sign: client assertions (RFC 7523) and DPoP proofs (RFC 9449).

cryptography and joserfc are slow to import, so only a login that signs imports this module.
"""

import secrets
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from joserfc import jwt
from joserfc.jwk import ECKey, RSAKey

from .. import clock
from ..codes import Reason
from ..errors import McpOAuthError

_ASSERTION_LIFE = 120
_CURVE_ALGORITHMS = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_RSA_ALGORITHMS = ("RS256", "PS256", "RS384", "PS384", "RS512", "PS512")


def client_assertion(pem: str, client_id: str, issuer: str, accepted: list[str]) -> str:
    try:
        private = serialization.load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        private = None
    key: ECKey | RSAKey
    if isinstance(private, rsa.RSAPrivateKey):
        key = RSAKey.import_key(pem)
        algorithm = next((name for name in _RSA_ALGORITHMS if name in accepted), "RS256")
    elif (
        isinstance(private, ec.EllipticCurvePrivateKey) and private.curve.name in _CURVE_ALGORITHMS
    ):
        key, algorithm = ECKey.import_key(pem), _CURVE_ALGORITHMS[private.curve.name]
    else:
        raise McpOAuthError(
            Reason.CREDENTIAL_FILE,
            "The private key is not an unencrypted RSA or NIST-curve key in PEM form.",
            "Give --private-key such a file.",
        )
    # The issuer as the audience, so that no other server can pass the assertion on.
    claims = {"iss": client_id, "sub": client_id, "aud": issuer, **_fresh()}
    claims["exp"] = claims["iat"] + _ASSERTION_LIFE
    return jwt.encode({"alg": algorithm}, claims, key, algorithms=[algorithm])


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
