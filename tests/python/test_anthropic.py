import re

import anthropic
import pytest
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool
from anthropic.types.beta import BetaMemoryTool20250818StrReplaceCommand

from memhold import AsyncMemory
from memhold.anthropic import AsyncMemoryTool, MemoryTool

A = "/memories/a.md"


def view(path, *lines):
    return {"command": "view", "path": path, "view_range": list(lines) or None}


def create(path, text):
    return {"command": "create", "path": path, "file_text": text}


def replace(path, old, new):
    return {"command": "str_replace", "path": path, "old_str": old, "new_str": new}


def insert(path, line, text):
    return {"command": "insert", "path": path, "insert_line": line, "insert_text": text}


def delete(path):
    return {"command": "delete", "path": path}


def rename(old, new):
    return {"command": "rename", "old_path": old, "new_path": new}


def refused(tool, command):
    with pytest.raises(ToolError) as error:
        tool.call(command)
    return str(error.value)


@pytest.fixture
def tool(ann):
    return MemoryTool(ann, folder="wiki")


def test_it_replies_as_the_sdks_file_tool_does(tool, tmp_path):
    def reply(tool, command):
        try:
            # A directory's own size is the file system's affair.
            return re.sub(r"(?m)^\S+(\t/memories(/notes|.*/)?)$", r"\1", tool.call(command))
        except ToolError as error:
            return error

    files = BetaLocalFilesystemMemoryTool(str(tmp_path / "files"))
    session = [
        view("/memories"),
        create(A, "one\r\ntwo\nthree\nfour\nfive\nsix\nseven two"),
        create("/memories/notes/b.md", "明天" * 300),
        create("/memories/notes/deep/c.md", ""),
        create("/memories/.hidden", "x"),
        *(view(path) for path in ("/memories", "/memories/notes", A, "/memories/notes/deep/c.md")),
        *(view(A, *lines) for lines in ((2, 3), (0, -1), (6, 99), (50, 60))),
        *(replace(A, old, "4\n4½") for old in ("four", "absent", "two", "one")),
        *(insert(A, line, "new\n") for line in (0, 3, 11, 99, -1)),
        view(A),
        insert("/memories/notes/deep/c.md", 0, "first"),
        rename(A, "/memories/old/a.md"),
        rename("/memories/notes", "/memories/kept"),
        view("/memories/kept/deep/c.md"),
        delete("/memories/kept"),
        delete("/memories/old/a.md"),
        *(view(A), delete(A), insert(A, 0, "x"), replace(A, "x", "y"), view("/etc/passwd")),
    ]
    for command in session:
        theirs, ours = reply(files, command), reply(tool, command)
        assert type(ours) is type(theirs), command
        assert str(theirs) in str(ours) if isinstance(theirs, ToolError) else ours == theirs
    assert tool.to_dict() == files.to_dict()


def arguments(model, tool):
    script = [create(A, "- likes tea\n"), view(A), delete("/memories")]
    model.script += [("memory", command) for command in script]
    messages = [{"role": "user", "content": "Remember that I like tea."}]
    return {"model": "m", "max_tokens": 99, "messages": messages, "tools": [tool]}


def check_run(model, memory, page):
    _, shown, refusal = model.results()
    assert model.requests[0]["tools"] == [{"type": "memory_20250818", "name": "memory"}]
    assert "1\t- likes tea" in shown["content"]
    assert refusal["is_error"] and refusal["content"].startswith("Not saved")
    assert memory.get(page).content == "- likes tea\n"


def test_in_the_sdks_tool_runner(ann, model):
    client = anthropic.Anthropic(base_url=model.url, api_key="none")
    client.beta.messages.tool_runner(**arguments(model, MemoryTool(ann))).until_done()
    check_run(model, ann, "agents/ann/a.md")


async def test_in_the_sdks_async_tool_runner(admin, model):
    tool = AsyncMemoryTool(AsyncMemory())
    async with anthropic.AsyncAnthropic(base_url=model.url, api_key="none") as client:
        await client.beta.messages.tool_runner(**arguments(model, tool)).until_done()
    check_run(model, admin, "agents/admin/a.md")
    await tool.clear_all_memory()
    assert list(admin.list()) == []


@pytest.mark.parametrize("command", [create(A, "mine"), delete(A)], ids=["create", "delete"])
def test_it_destroys_only_what_it_has_shown(ann, tool, command):
    ann.create("wiki/a.md", "one\ntwo\nthree\n")
    assert "not seen" in refused(tool, command)
    tool.call(view(A, 1, 2))
    assert "not seen" in refused(tool, command)
    tool.call(view(A, 3, 3))
    ann.append("wiki/a.md", "four\n")
    # Its own changes do not vouch for what another session wrote before them.
    tool.call(replace(A, "one", "1"))
    tool.call(insert(A, 3, "five"))
    assert refused(tool, command).startswith("Not saved")
    assert ann.get("wiki/a.md").content == "1\ntwo\nthree\nfour\nfive\n"

    tool.call(view(A))
    tool.call(replace(A, "two\n", None))
    tool.call(insert(A, 1, "2"))
    tool.call(command)
    assert [page.size for page in ann.list()] == ([4] if command["command"] == "create" else [])


@pytest.mark.parametrize(("first", "second"), [("US.md", "us.md"), ("US/a.md", "us/a.md")])
def test_a_name_in_another_case_replaces_nothing(ann, first, second):
    ann.create("wiki/other.md", "")
    tool = MemoryTool(ann, folder="WIKI")
    tool.call(create(f"/memories/{first}", "the country"))
    assert f"existing file /memories/{first}" in refused(tool, create(f"/memories/{second}", "we"))
    assert ann.get(f"wiki/{first}").content == "the country"
    assert tool.call(create(f"/memories/{first}", "the states"))


def test_new_text_under_a_wrong_name_removes_nothing(ann, tool):
    tool.call(create(A, "likes tea"))
    removal = {"command": "str_replace", "path": A, "old_str": " tea"}
    slip = {**removal, "new_string": " coffee"}
    for command in (slip, BetaMemoryTool20250818StrReplaceCommand.construct(**slip)):
        assert refused(tool, command).startswith("Not saved: str_replace has no argument")
    tool.call({**removal, "file_text": None})
    assert ann.get("wiki/a.md").content == "likes"


def test_a_directory_goes_only_when_all_of_it_was_seen(ann, tool):
    tool.call(create("/memories/d/mine.md", "text"))
    ann.create("wiki/d/.theirs.md", "text")
    assert "/memories/d/.theirs.md" in refused(tool, delete("/memories/d"))
    assert "already exists" in refused(
        tool, rename("/memories/d/mine.md", "/memories/d/.theirs.md")
    )
    assert len(list(ann.list())) == 2


def test_an_insert_goes_where_the_model_meant(ann, tool):
    tool.call(create(A, "# A\n- a\n# B\n"))
    ann.edit("wiki/a.md", "# A\n", "intro\nmore\n# A\n")
    tool.call(insert(A, 2, "- mine"))
    assert ann.get("wiki/a.md").content == "intro\nmore\n# A\n- a\n- mine\n# B\n"


def test_inserts_from_many_conversations_all_land(ann, threads):
    ann.create("wiki/a.md", "# Top\n# End\n")
    tools = [MemoryTool(ann, folder="wiki") for _ in range(16)]
    list(threads.map(lambda n: tools[n].call(insert(A, 1, f"line-{n}")), range(16)))
    assert len(set(re.findall(r"line-\d+", ann.get("wiki/a.md").content))) == 16


def test_a_long_file_is_cut_and_counts_as_seen_only_at_its_end(ann, tool):
    ann.create("wiki/a.md", "".join(f"fact {number}\n" for number in range(3000)))
    reply = tool.call(view(A))
    while cut := re.search(r"more lines were cut. View from line (\d+)", reply):
        assert len(reply.encode()) <= 20_000 and "not seen" in refused(tool, delete(A))
        reply = tool.call(view(A, int(cut[1]), -1))
    assert "fact 2999" in reply and tool.call(delete(A))


def test_anothers_file_is_marked_and_a_change_to_it_is_proposed(ben, tool):
    ben.create("wiki/a.md", "his\n")
    assert "belongs to another agent, ben" in tool.call(view(A))
    for command in (create(A, "hers"), insert(A, 1, "a fact"), replace(A, "is", "at"), delete(A)):
        assert re.match(r"Not saved.*proposal \d+.*Do not resend", refused(tool, command))
    assert ben.get("wiki/a.md").content == "his\n" and len(list(ben.proposals())) == 4


def test_bad_commands_are_explained(ann, tool):
    tool.call(create(A, "kept"))
    for command, cause in [
        ({"command": "truncate", "path": A}, "no command 'truncate'"),
        ({"command": "create", "path": A}, "file_text must be given"),
        (insert(A, "1", "x"), "whole number"),
        (view(A, 1), "two line numbers"),
        (create("/memories/../agents/ann/x.md", "x"), ".. segment"),
        (create("/memoriesx/a.md", "x"), "must start with /memories"),
        (create("/memories/notes/", ""), "Create a file inside it"),
        (create(f"{A}/b.md", "x"), "is a page"),
        (rename("/memories", "/memories/x"), "itself"),
        (rename(A, f"{A}/b.md"), "inside"),
    ]:
        assert cause in refused(tool, command)
    assert [page.size for page in ann.list()] == [len("kept")]


def test_a_reply_shows_a_near_match_and_what_became_of_a_proposal(tool, ben):
    ben.create("wiki/a.md", "It\u2019s port 5432")
    assert "kept as proposal" in refused(tool, replace(A, "5432", "6543"))
    ben.reject(next(iter(ben.proposals())).id, message="Wrong port")
    assert "was rejected by ben: Wrong port" in tool.call(view(A))
    tool.call(create("/memories/b.md", "It\u2019s here"))
    reply = refused(tool, replace("/memories/b.md", "It's", "It is"))
    assert "`It\u2019s`" in reply and "Your proposal" not in reply
