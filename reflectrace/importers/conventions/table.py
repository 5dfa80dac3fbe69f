"""All the conventions that are read. To add one, write a module with a `CONVENTION`, and list it here."""

from dataclasses import fields

from reflectrace.importers.conventions import (
    any_agent,
    by_hand,
    genai,
    google_adk,
    logfire,
    openinference,
    openllmetry,
    vercel,
)
from reflectrace.importers.conventions.convention import Convention

# Where a span states one thing in two conventions, the earlier wins.
_TABLE = (by_hand, genai, openinference, openllmetry, vercel, google_adk, logfire, any_agent)

# Spans often mix conventions, so each is read with the names of all of them.
ALL = Convention(
    **{
        field.name: tuple(name for module in _TABLE for name in getattr(module.CONVENTION, field.name))
        for field in fields(Convention)
    }
)
