"""`reflectrace mcp` in a real process, with the SDK's own client."""

import os
import re
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

from mcp import ClientSession, StdioServerParameters, stdio_client

_FENCED = re.compile(r"(?s)[^\n]*\n<(trace-data-[0-9a-f]{12})>\n(.*)\n</\1>\n?(.*)")


@dataclass
class Answer:
    text: str
    failed: bool
    # Inside the fence, and after it.
    data: str
    note: str


class Client:
    def __init__(self, session):
        self.session = session

    async def call(self, tool, on_progress=None, **arguments):
        result = await self.session.call_tool(tool, arguments, progress_callback=on_progress)
        [content] = result.content
        fenced = _FENCED.fullmatch(content.text)
        return Answer(content.text, result.is_error, *(fenced.groups()[1:] if fenced else ("", content.text)))

    async def ask(self, tool, **arguments):
        answer = await self.call(tool, **arguments)
        assert not answer.failed, answer.text
        return answer

    async def refused(self, tool, **arguments):
        answer = await self.call(tool, **arguments)
        assert answer.failed, answer.text
        return answer.data


@asynccontextmanager
async def serving(*options):
    """Fails if the server wrote anything but the protocol to its stdout."""
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "reflectrace", "mcp", *options], env=dict(os.environ)
    )
    faults = []

    async def note(message):
        if isinstance(message, Exception):
            faults.append(message)

    async with (
        stdio_client(command, errlog=sys.__stderr__) as streams,
        ClientSession(*streams, message_handler=note) as session,
    ):
        await session.initialize()
        yield Client(session)
    assert not faults
