"""A version of pydantic-ai that lacks one of the hooks."""

import slogans
from pydantic_ai import CombinedToolset

import reflectrace as rt

CombinedToolset.call_tool = lambda self: None
rt.instrument()
print(slogans.alpha.run_sync("a bakery that learns").output)
