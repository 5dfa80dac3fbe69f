"""Sign a request again after a fork has changed it. AWS's signature covers the path and the body."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeAlias

from reflectrace.providers.http import Request

Sign: TypeAlias = Callable[[Request], Request]

# A signature is looked up moments after it was made, so this only has to exceed the requests under way at once.
_MOST_SIGNERS = 1024
_signers: OrderedDict[str, Sign] = OrderedDict()


def remember(authorization: str, sign: Sign) -> None:
    """`sign` has the credentials with which the client made this `Authorization` header."""
    _signers[authorization] = sign
    if len(_signers) > _MOST_SIGNERS:
        _signers.popitem(last=False)


def signed_again(changed: Request) -> Request | None:
    """The request as it may be sent. None if it has a signature that we did not see being made."""
    if not changed.is_signed:
        return changed
    sign = _signers.get(changed.headers.get("authorization", ""))
    return sign(changed) if sign else None
