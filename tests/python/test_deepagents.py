import threading

import pytest

pytest.importorskip("deepagents", reason="deepagents needs Python 3.11")

from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend, StoreBackend
from langgraph.store.memory import InMemoryStore

from memhold.deepagents import MemholdBackend
from memhold.langgraph import MemholdStore
from scripted_chat import ScriptedChat, replies

KEY = "ghp_" + "A7B3C9D1E5F0" * 3
READ = ("read_file", {"file_path": "/a.md"})
modes = pytest.mark.parametrize("mode", ["sync", "async"])


@pytest.fixture
def backend(ann):
    return MemholdBackend(ann, folder="wiki/")


def on_store(store):
    return StoreBackend(store=store, namespace=lambda _: ("files",))


def write(content, path="/a.md"):
    return "write_file", {"file_path": path, "content": content}


def edit(old, new, **options):
    return "edit_file", {"file_path": "/a.md", "old_string": old, "new_string": new, **options}


def agent(backend, *script, **options):
    return create_deep_agent(ScriptedChat(script=list(script)), backend=backend, **options)


def statuses(messages):
    return [message.status for message in messages]


@modes
@pytest.mark.parametrize("is_store", [False, True])
def test_a_model_gets_the_replies_of_the_built_in_back_end(ann, backend, mode, is_store):
    script = [
        write("tea\r\nmore tea\n" + "x" * 2000 + "tea"),
        write("tea = 1\n", "/src/deep/b.py"),
        write("tea = 2\n", "/src.py"),
        *(("ls", {"path": path}) for path in ["/", "/src", "/none"]),
        ("read_file", {"file_path": "/a.md", "offset": 1, "limit": 1}),
        ("grep", {"pattern": "tea", "path": "/a.md", "output_mode": "content"}),
        ("grep", {"pattern": "tea", "path": "/src"}),
        ("grep", {"pattern": "tea", "glob": "*.py"}),
        ("glob", {"pattern": "deep/*.py", "path": "/src"}),
        edit("tea", "coffee", replace_all=True),
        READ,
        write("anew"),
        ("delete", {"file_path": "/src"}),
        ("ls", {"path": "/"}),
    ]
    backend = on_store(MemholdStore(ann)) if is_store else backend
    ours, theirs = (
        replies(agent(it, *script), mode) for it in (backend, on_store(InMemoryStore()))
    )
    assert [it.content for it in ours] == [it.content for it in theirs]
    assert set(statuses(ours)) == {"success"}


@modes
@pytest.mark.filterwarnings("ignore:Offloading conversation history")
@pytest.mark.parametrize("is_store", [False, True])
def test_a_refused_write_reaches_the_model(ann, ben, mode, is_store):
    anns, bens = (
        on_store(MemholdStore(it, folder="wiki/"))
        if is_store
        else MemholdBackend(it, folder="wiki/")
        for it in (ann, ben)
    )
    bens.write("/a.md", "Ben's")
    # The large one is last, because deepagents then takes a turn of the model for a summary.
    script = [write(KEY, "/key.md"), READ, write("Ann's"), write("x" * (2**20 + 1), "/big.md")]
    key, _, foreign, big = told = replies(agent(anns, *script), mode)
    assert statuses(told) == ["error", "success", "error", "error"]
    assert "Shorten it" in big.content and "Take the key out" in key.content
    assert "kept as proposal" in foreign.content and KEY not in key.content
    assert [it.error for it in anns.download_files(["/key.md", "/big.md"])] == [
        "file_not_found"
    ] * 2
    assert len(list(ben.proposals())) == 1


async def test_store_backend_uploads_over_a_file_that_it_never_read(ann):
    for content in [b"one", b"two"]:
        backend = on_store(MemholdStore(ann))
        for _ in range(2):
            content += b"!"
            assert (await backend.aupload_files([("/a.md", content)]))[0].error is None
            assert (await backend.adownload_files(["/a.md"]))[0].content == content


@modes
def test_of_two_agents_that_read_one_version_the_second_is_told(ann, backend, threads, mode):
    ann.create("wiki/a.md", "start")
    have_read, written = threading.Barrier(2), threading.Barrier(2)
    first = agent(backend, READ, have_read, write("one"), READ, written)
    delete = ("delete", {"file_path": "/a.md"})
    second = agent(backend, READ, have_read, written, write("two"), delete, READ, write("one two"))
    one, two = threads.map(replies, [first, second], [mode] * 2)
    assert set(statuses(one)) == {"success"} and ann.get("wiki/a.md").content == "one two"
    assert statuses(two) == ["success", "error", "error", "success", "success"]


@modes
def test_agents_that_edit_at_once_keep_every_edit(ann, backend, threads, mode):
    ann.create("wiki/a.md", "END")
    start = threading.Barrier(2)
    agents = [
        agent(backend, start, *(edit("END", f"{it}{n} END") for n in range(6))) for it in "ab"
    ]
    list(threads.map(replies, agents, [mode] * 2))
    assert len(set(ann.get("wiki/a.md").content.split())) == 13


def test_a_conversation_keeps_what_it_read_and_its_memory_files_count(ann, backend):
    def run(thread, step, **options):
        config = {"configurable": {"thread_id": thread}}
        return replies(agent(backend, step, **options), config=config)[0].status

    ann.create("wiki/a.md", "start")
    assert run("a", READ) == "success" and run("A", write("unread")) == "error"
    assert run("a", write("read")) == run("b", write("loaded"), memory=["/a.md"]) == "success"


def test_it_can_be_one_route_of_a_composite(ann, backend):
    routed = CompositeBackend(StateBackend(), {"/team/": backend})
    told = replies(agent(routed, write("tea", "/team/a.md"), ("grep", {"pattern": "tea"})))
    assert told[1].content == "/team/a.md" and ann.get("wiki/a.md").content == "tea"


def test_a_file_is_replaced_only_once_all_of_it_is_read(ann, backend):
    ann.create("wiki/a.md", "one\ntwo\n")
    for offset in (0, 1):
        assert "not read all" in backend.write("/a.md", "x").error
        assert "/a.md" in backend.delete("/").error
        backend.read("/a.md", offset, 1)
    assert backend.write("/a.md", "x").error is None
    assert "ignore case" in backend.write("/A.md", "y").error


def test_an_upload_or_the_option_replaces_an_unread_file_but_not_a_stale_one(ann, backend):
    ann.create("wiki/a.md", "start")
    eager = MemholdBackend(ann, folder="wiki/", overwrite_unread=True)
    assert eager.write("/a.md", "eager").error is None
    assert backend.upload_files([("/a.md", b"uploaded")])[0].error is None
    assert eager.write("/a.md", "stale").error
    ann.append("wiki/a.md", "more")
    assert backend.upload_files([("/a.md", b"stale")])[0].error.startswith("Not saved")


def test_any_bytes_come_back_and_only_text_is_searched(backend):
    files = [("/a.bin", b"\xff" * 9), ("/b.md", b"memhold-base64\n////"), ("/c.png", b"<svg>")]
    assert [it.error for it in backend.upload_files(files)] == [None] * 3
    assert [
        (it.path, it.content) for it in backend.download_files([it for it, _ in files])
    ] == files
    assert "/a.bin" not in [match["path"] for match in backend.grep("////").matches]
    assert backend.read("/c.png").file_data == {"content": "PHN2Zz4=", "encoding": "base64"}
    assert "not text" in backend.edit("/a.bin", "/", "A").error
    assert "surrogate" in backend.write("/d.md", "\ud800").error


def test_grep_says_when_it_stops_early(backend):
    backend.upload_files([("/a.md", b"tea\ntea"), ("/b.md", b"tea")])
    found = [backend.grep("tea", max_count=count) for count in (2, 3)]
    assert [(len(it.matches), it.truncated) for it in found] == [(2, True), (3, False)]


def calls(path):
    return {
        "ls": [path],
        "read": [path],
        "grep": ["private", path],
        "glob": ["*", path],
        "write": [path, "x"],
        "edit": [path, "private", "x"],
        "delete": [path],
        "upload_files": [[(path, b"x")]],
        "download_files": [[path]],
    }.items()


async def errors(backend, path):
    results = [getattr(backend, name)(*arguments) for name, arguments in calls(path)]
    results += [await getattr(backend, f"a{name}")(*arguments) for name, arguments in calls(path)]
    return [(it[0] if isinstance(it, list) else it).error for it in results]


@pytest.mark.parametrize(
    "path", ["/../a.md", "../a.md", "/x/../../a.md", "/..\\a.md", "/\0", "/\ud800"]
)
async def test_no_path_leaves_the_folder(ann, path):
    ann.create("wiki/a.md", "private")
    backend = MemholdBackend(ann, folder="wiki/inner/", overwrite_unread=True)
    assert all(await errors(backend, path)) and backend.glob("../*").error
    assert [page.size for page in ann.list("wiki/")] == [len("private")]


async def test_a_daemon_that_is_away_is_a_result(ann, daemon):
    backend = MemholdBackend(ann.with_retry_for(0))
    daemon.kill()
    assert all("memory is unavailable" in error for error in await errors(backend, "/a.md"))
    assert statuses(replies(agent(backend, write("x"), READ))) == ["error", "error"]


@modes
def test_what_a_subagent_read_does_not_count_for_its_parent(ann, backend, mode):
    ann.create("wiki/a.md", "start")
    task = ("task", {"description": "Edit it.", "subagent_type": "general-purpose"})
    # They share the script, in which `[]` ends the subagent's turn.
    told = replies(agent(backend, READ, task, READ, write("child"), [], write("parent")), mode)
    assert statuses(told) == ["success", "success", "error"]
    assert ann.get("wiki/a.md").content == "child"
