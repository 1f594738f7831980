"""What a client does when its credential is refused. The proxy and the auth object share it."""

from ..codes import Failure, Reason
from ..errors import McpOAuthError
from .credential import Credential


class Retry:
    """One request's tries: with the current credential, and after a 401 with its successor."""

    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._is_spent = False
        self.signer = credential.current()

    def is_due(self, refusal: McpOAuthError) -> bool:
        """Whether to send the request again, with the new `signer`. Raises for a missing scope."""
        if refusal.code is Reason.INSUFFICIENT_SCOPE:
            raise self._credential.as_verdict(refusal)
        if self._is_spent or not is_unauthorized(refusal):
            return False
        self._is_spent, self.signer = True, self._credential.replacing(self.signer)
        return True


def is_unauthorized(refusal: McpOAuthError) -> bool:
    """Only a request that got a 401 is sure not to have run."""
    return refusal.code is Failure.REJECTED and refusal.status == 401
