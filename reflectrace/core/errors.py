"""Errors that are the user's to fix. Each message is a full sentence that says what to do."""


class ReflectraceError(Exception):
    """Bad input, or a store that cannot be used."""


class MissingStoreError(ReflectraceError):
    """There is no store at the given place."""


class DivergenceError(ReflectraceError):
    """The code did not do what was recorded, or the recording cannot answer it."""


class NewerFormatError(ReflectraceError):
    """A store or file was written by a later release."""

    @classmethod
    def of(cls, what: object, found: object, known: int) -> "NewerFormatError":
        return cls(
            f"{what} has format {found} and this reflectrace reads up to {known}: upgrade reflectrace."
        )
