import asyncio
import pickle
from datetime import datetime, timedelta, timezone

import pytest

import memhold
from memhold import AsyncMemory, Change, Conflict, NotOwner


def test_a_pages_life(ann):
    created = ann.create("wiki/Plan.md", "# Plan\r\n", message="begin")
    ann.append("wiki/plan.md", "- late", section="Risks")
    edited = ann.edit("wiki/plan.md", "late", "early")
    page = ann.get("WIKI/plan.md")
    assert (page.path, page.owner, page.revision) == ("wiki/Plan.md", "ann", edited.revision)
    assert page.content.startswith("# Plan\r\n") and "- early" in page.content
    replaced = ann.replace(page.path, "new", base=page.sha256)
    moved = ann.move(page.path, "wiki/b.md", base=replaced.revision)
    deleted = ann.delete("wiki/b.md", base=moved.revision)
    assert deleted.sha256 is None and created.previous_revision is None
    ann.apply(Change.revert("wiki/b.md", moved.revision, base=deleted.revision))

    history = list(ann.history("wiki/b.md"))
    kinds = ["create", "append", "edit", "replace", "move", "delete", "revert"]
    assert [event.kind for event in history] == kinds
    assert (history[0].message, history[4].from_path) == ("begin", "wiki/Plan.md")
    assert history[0].time <= datetime.now(timezone.utc)
    assert next(ann.history("wiki/b.md", newest_first=True, until=edited.revision)).kind == "edit"
    assert ann.get("wiki/plan.md", at=created.revision).content == "# Plan\r\n"


def test_a_commit_is_all_or_none(ann):
    stale = ann.create("wiki/a.md", "one").revision
    ann.append("wiki/a.md", "two")
    with pytest.raises(Conflict) as refused:
        ann.commit([Change.create("wiki/b.md", ""), Change.delete("wiki/a.md", base=stale)])
    assert refused.value.revision == ann.get("wiki/a.md").revision
    assert [page.path for page in ann.list()] == ["wiki/a.md"]


def test_a_long_list_shows_one_revision(ann):
    for part in range(2):
        ann.commit(Change.create(f"wiki/{part}-{n:03}.md", "") for n in range(600))
    pages = ann.list("wiki")
    late = ann.create("wiki/late.md", "")
    assert len({page.path for page in pages}) == 1200 and pages.revision < late.revision


REFUSED = {
    "Exists": lambda memory: memory.create("wiki/a.md", ""),
    "NotFound": lambda memory: memory.get("wiki/none.md"),
    "NoMatch": lambda memory: memory.edit("wiki/a.md", "y", ""),
    "ManyMatches": lambda memory: memory.edit("wiki/a.md", "x", ""),
    "Invalid": lambda memory: memory.replace("wiki/a.md", "", base=""),
    "Forbidden": lambda memory: memory.add_agent("eve"),
    "Secret": lambda memory: memory.append("wiki/a.md", "memhold_" + "5a3c" * 16),
    "TooLarge": lambda memory: memory.append("wiki/a.md", "x" * (5 << 20)),
    "LeaseLost": lambda memory: memory.apply(Change.append("wiki/a.md", "y").fence(1)),
    "Resync": lambda memory: memory.watch(since=2**50),
}


def test_each_reason_has_its_class_and_says_that_nothing_changed(ann):
    ann.create("wiki/a.md", "x x")
    for name, call in REFUSED.items():
        with pytest.raises(getattr(memhold, name), match="no page changed") as refused:
            call(ann)
        assert refused.value.outcome == "not_applied" and refused.value.hint
    assert ann.get("wiki/a.md").content == "x x"


def test_a_refusal_names_its_proposal_and_survives_pickling(ann, ben):
    ann.create("wiki/a.md", "mine")
    with pytest.raises(NotOwner, match="kept as proposal") as refused:
        ben.append("wiki/a.md", "a fact", or_propose=True)
    copy = pickle.loads(pickle.dumps(refused.value))
    assert (type(copy), copy.owner, str(copy)) == (NotOwner, "ann", str(refused.value))
    assert copy.proposal == next(ann.proposals()).id


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda m: m.update("wiki/a.md", lambda text: None), TypeError, "result of rewrite"),
        (lambda m: m.update("wiki/a.md", lambda _: asyncio.sleep(0, "")), TypeError, "AsyncMemory"),
        (lambda m: m.replace("wiki/a.md", None, base=1), TypeError, "content must be a str"),
        (lambda m: m.replace("wiki/a.md", "", base=None), memhold.Invalid, "base"),
        (lambda m: m.replace("wiki/a.md", "", base=0), memhold.Invalid, "base"),
        (lambda m: m.append("wiki/a.md", "\ud800"), memhold.Invalid, "surrogate"),
        (lambda m: m.append("wiki/a.md", "x", wait=-1), memhold.Invalid, "wait"),
        (lambda m: m.append("wiki/a.md", "x", wait="5s"), TypeError, "wait"),
        (lambda m: m.offer("wiki/a.md"), TypeError, "not one str"),
        (lambda m: m.set_grants("ann", {"wiki/": "all"}), memhold.Invalid, "none, read"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(ann, call, error, cause):
    ann.create("wiki/a.md", "kept")
    with pytest.raises(error, match=cause):
        call(ann)
    assert ann.get("wiki/a.md").content == "kept"


def count_up(text):
    return str(int(text or 0) + 1)


def test_updates_from_threads_lose_nothing(ann, threads):
    list(threads.map(lambda _: ann.update("wiki/count.md", count_up), range(40)))
    assert ann.get("wiki/count.md").content == "40"


def test_an_update_does_not_wait_for_a_folder_to_go(ann):
    ann.create("wiki/a/b.md", "")
    calls = []
    with pytest.raises(memhold.Exists):
        ann.update("wiki/a", lambda text: calls.append(text) or "")
    assert calls == [None]


def test_one_asyncio_client_serves_many_tasks_and_loops(daemon):
    memory = AsyncMemory()

    async def slowly(text):
        await asyncio.sleep(0)
        return count_up(text)

    async def crowd():
        await asyncio.gather(*(memory.update("count.md", slowly) for _ in range(10)))
        await asyncio.gather(*(memory.append("log.md", "line") for _ in range(100)))
        return [page.size async for page in await memory.list()]

    asyncio.run(crowd())
    assert asyncio.run(crowd()) == [len("20"), len("\n".join(["line"] * 200))]
    assert asyncio.run(memory.get("count.md")).content == "20"


def test_search_grep_and_the_brief(admin, ann):
    ann.create("wiki/db.md", "---\ndescription: The database\ntags: [ops]\n---\nPostgres on 5432\n")
    ann.edit("wiki/db.md", "5432", "6543")
    (hit,) = ann.search("postgres", folder="wiki")
    assert (hit.page.about.description, hit.page.about.tags) == ("The database", ("ops",))
    assert list(ann.grep("5432")) == []
    assert [match.event.kind for match in ann.grep("5432", history=True)] == ["create"]
    assert [match.line for match in ann.grep("POSTGRES", ignore_case=True)] == [5]

    admin.promote("wiki/db.md", "The port is 6543", base=hit.page.revision)
    assert "The port is 6543" in ann.brief().text
    assert [(each.line, each.agent) for each in ann.promotions()] == [("The port is 6543", "admin")]
    admin.promote("wiki/db.md", "The port is 6543", owner_only=True)
    assert next(ann.promotions()).owner_only and "The port" not in admin.brief().text
    admin.demote("wiki/db.md")
    assert "The port is 6543" not in ann.brief(max_lines=50).text


def test_passages_parts_tables_and_changes(ann):
    first = ann.create("wiki/a.md", "---\ntags: [deal]\n---\n## Law\nOhio\n## Term\n2 years\n")
    ann.create("wiki/b.md", "Ohio, and no deal")
    found = ann.find("ohio", tags=["deal"], since=timedelta(hours=1), max_bytes=500)
    (hit,) = found.hits
    assert (found.matching, hit.changed) == (1, next(ann.history("wiki/a.md")).time)
    assert [(it.line, it.last_line) for it in hit.passages] == [(1, 7)]
    assert ann.excerpt("wiki/a.md", section="law").text == "## Law\nOhio\n"
    assert ann.excerpt("wiki/a.md", lines=(7, 99)).text == "2 years\n"
    assert [(it.title, it.line) for it in ann.outline("wiki/a.md")] == [("Law", 4), ("Term", 6)]
    assert [it.line for it in ann.grep(r"^\d", regex=True)] == [7]
    assert [cell.column for cell in next(ann.table("wiki")).cells] == ["tags", "Law", "Term"]
    assert [it.path for it in ann.changes(since=first.revision)] == ["wiki/b.md"]
    assert list(ann.changes(since=hit.changed + timedelta(days=1))) == []
