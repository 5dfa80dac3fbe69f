"""A version of instructor that lacks one of the hooks."""

import people
from instructor.v2.core import patch

import reflectrace as rt

del patch.retry_async_v2
rt.instrument()
print(people.solve("tools: Ada, who learns").name)
