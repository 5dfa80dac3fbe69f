"""An HTTP library's own exception, from the name and the message that were recorded of it."""

from collections.abc import Iterable


def recorded_error(classes: Iterable[object], message: str) -> Exception | None:
    """An instance of each of `classes` that is an exception, or None if none is.

    Their constructors ask for connections and the like, which a replay does not have, so none of them runs.
    """
    bases = tuple(kind for kind in classes if isinstance(kind, type) and issubclass(kind, Exception))
    if not bases:
        return None
    members = {"__init__": Exception.__init__, "__str__": lambda _: message, "__repr__": Exception.__repr__}
    error: Exception = type(bases[0].__name__, bases, members)(message)
    return error
