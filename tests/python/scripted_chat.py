"""A LangChain chat model that follows a script, for agents of LangChain, LangMem and deepagents."""

import asyncio
import inspect
import threading
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

QUESTION = {"messages": [{"role": "user", "content": "What about tea?"}]}


class ScriptedChat(BaseChatModel):
    """Takes one step a turn, and then stops.

    A step is `(tool, arguments)`, a list of those, or a function of the messages that returns
    either. A barrier is waited for on the way to the next step.
    """

    script: list
    _llm_type = property(lambda _: "scripted")

    def bind_tools(self, tools, **_):
        return self.bind()

    def _generate(self, messages, *_, **__):
        step = self.script.pop(0) if self.script else []
        if isinstance(step, threading.Barrier):
            step.wait(60)
            return self._generate(messages)
        step = step(messages) if inspect.isfunction(step) else step
        calls = [
            {"name": name, "args": arguments, "id": uuid4().hex}
            for name, arguments in (step if isinstance(step, list) else [step])
        ]
        message = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def invoke(runnable, mode, config=None, input=QUESTION):
    if mode == "sync":
        return runnable.invoke(input, config)
    return asyncio.run(runnable.ainvoke(input, config))


def replies(agent, mode="sync", config=None):
    """Runs an agent, and returns what its tools told the model."""
    messages = invoke(agent, mode, config)["messages"]
    return [message for message in messages if isinstance(message, ToolMessage)]
