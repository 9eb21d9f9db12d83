"""The ways in, as a scripted agent uses them. Each finds its daemon and token in the environment.

A `name` is that of a folder below `fleet/`, in which the way keeps one page.
"""

import os
import re
from contextlib import ExitStack

from anthropic.lib.tools import ToolError

from mcp_clients import python_client
from memhold import Conflict, Memory, NotOwner
from memhold.anthropic import MemoryTool
from memhold.langgraph import MemholdStore
from memhold.tools import function_tools


class Way:
    """It is entered once in each process. A write returns whether it was acknowledged."""

    can_append = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def start(self, name):
        Memory().create(f"fleet/{name}/facts.md", "# Facts\n")

    def add(self, name, fact):
        raise NotImplementedError

    def overwrite(self, name):
        """Reads the page and replaces it, so that only ownership stands in the way."""
        raise NotImplementedError

    def kept(self, name):
        return Memory().get(f"fleet/{name}/facts.md").content.splitlines()[1:]


def succeeds(refusal, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except refusal:
        return False
    return True


class Python(Way):
    def __init__(self):
        self.memory = Memory()

    def add(self, name, fact):
        return succeeds(Conflict, self.memory.append, f"fleet/{name}/facts.md", fact)

    def overwrite(self, name):
        return succeeds(NotOwner, self.memory.update, f"fleet/{name}/facts.md", lambda _: "mine")


class FunctionTools(Way):
    def __init__(self):
        self.tools = {tool.name: tool for tool in function_tools()}

    def call(self, tool, **arguments):
        return self.tools[tool](arguments)

    def add(self, name, fact):
        reply = self.call("memory_append", path=f"fleet/{name}/facts.md", text=fact)
        return reply.startswith("Saved")

    def overwrite(self, name):
        path = f"fleet/{name}/facts.md"
        base = re.search(r'base(?:="|: )([\w-]+)', self.call("memory_read", path=path))[1]
        return self.call("memory_write", path=path, text="mine", base=base).startswith("Saved")


class Mcp(FunctionTools):
    def __init__(self):
        self.stack = ExitStack()

    def __enter__(self):
        # The test's own checks have no token, and need no server.
        if token := os.environ.get("MEMHOLD_TOKEN"):
            _, self.call_tool = self.stack.enter_context(python_client(token))
        return self

    def __exit__(self, *_):
        self.stack.close()

    def call(self, tool, **arguments):
        return self.call_tool(tool, **arguments)[0]


class AnthropicMemoryTool(Way):
    def __init__(self):
        self.tool = MemoryTool(folder="fleet/")

    def view_and(self, name, command):
        path = f"/memories/{name}/facts.md"
        shown = self.tool.call({"command": "view", "path": path})
        return succeeds(ToolError, self.tool.call, {"path": path, **command(shown)})

    def add(self, name, fact):
        def insert_at_the_end(shown):
            last = len(re.findall(r"(?m)^ *\d+\t.", shown))
            return {"command": "insert", "insert_line": last, "insert_text": fact}

        return self.view_and(name, insert_at_the_end)

    def overwrite(self, name):
        return self.view_and(name, lambda _: {"command": "create", "file_text": "mine"})


class LangGraph(Way):
    can_append = False

    def __init__(self):
        self.store = MemholdStore(folder="fleet/")

    def start(self, name):
        self.store.put((name,), "facts", {"facts": []})

    def add(self, name, fact):
        value = {"facts": [*self.kept(name), fact]}
        return succeeds(Conflict, self.store.put, (name,), "facts", value)

    def overwrite(self, name):
        self.kept(name)
        return succeeds(NotOwner, self.store.put, (name,), "facts", {"facts": []})

    def kept(self, name):
        return self.store.get((name,), "facts").value["facts"]


WAYS = [Python, FunctionTools, Mcp, AnthropicMemoryTool, LangGraph]
