"""The same loop in other forms, and one whose critic runs code."""

import asyncio
from pathlib import Path

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, CodeExecutorAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_core.code_executor import CodeExecutor, CodeResult
from autogen_ext.models.openai import OpenAIChatCompletionClient

client = OpenAIChatCompletionClient(model="gpt-4o-mini")


class Picky(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, given, token):
        ends = "confesses" in given[-1].content
        said = "APPROVE" if ends else "The outline has no ending. Say how the case is closed."
        return Response(chat_message=TextMessage(content=said, source=self.name))

    async def on_reset(self, token):
        pass


class Sandbox(CodeExecutor):
    async def execute_code_blocks(self, code_blocks, cancellation_token):
        Path("tool_calls").touch()
        return CodeResult(exit_code=0, output="2")

    async def start(self):
        pass

    stop = restart = start


def primary():
    return AssistantAgent("alpha", client, system_message="You are a helpful AI assistant.")


def critic():
    return AssistantAgent("beta", client, system_message="Provide feedback, or respond with 'APPROVE'.")


def until_approved(turns=6):
    return {"termination_condition": TextMentionTermination("APPROVE"), "max_turns": turns}


async def main():
    team = RoundRobinGroupChat([primary(), critic()], **until_approved(turns=2))
    await team.run(task="A resumed story on a ferry.")
    await team.run()

    team = SelectorGroupChat([primary(), critic()], client, allow_repeated_speaker=True, **until_approved())
    await team.run(task="A story with chosen speakers on a ferry.")

    team = RoundRobinGroupChat([primary(), Picky("beta", "A critic that is code.")], **until_approved())
    await team.run(task="A picky story on a ferry.")

    writer, reader, said = primary(), critic(), "A story with no team on a ferry."
    while said != "APPROVE":
        draft = (await writer.run(task=said)).messages[-1].content
        said = (await reader.run(task=draft)).messages[-1].content

    team = RoundRobinGroupChat([primary(), CodeExecutorAgent("gamma", Sandbox())], max_turns=2)
    await team.run(task="Print a number.")


asyncio.run(main())
