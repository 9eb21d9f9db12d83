import pytest

from memhold import Change, Erased, Invalid, Turn, Undo


def test_blame_follows_lines_through_a_revert(admin):
    first = admin.create("a.md", "one\u2028still one\r\n\ntwo\n").revision
    second = admin.edit("a.md", "two", "2").revision
    third = admin.revert("a.md", first, base=second).revision
    assert [(it.text, it.event.revision) for it in admin.blame("a.md", at=second)] == [
        ("one\u2028still one", first),
        ("", first),
        ("2", second),
    ]
    kept, _, back = admin.blame("a.md")
    assert (kept.written, back.event.revision, back.written.revision) == (None, third, first)
    admin.create("empty.md", "")
    assert admin.blame("empty.md") == []


def test_a_blame_of_many_ranges_has_every_line(admin):
    kept, new = ([f"{word} {number}" for number in range(1100)] for word in ("kept", "new"))
    base = admin.create("a.md", "\n".join([*kept, ""])).revision
    mixed = [line for pair in zip(kept, new, strict=True) for line in pair]
    admin.replace("a.md", "\n".join(mixed), base=base)
    assert [it.text for it in admin.blame("a.md")] == mixed


def test_a_trace_names_who_read_and_what_they_wrote(admin, ann):
    admin.create("wiki/a.md", "Wrong")
    ann.with_session("monday").get("wiki/a.md")
    ann.with_session("monday").create("wiki/b.md", "Wrong too")
    (reader,) = admin.trace("wiki/a.md").readers
    assert (reader.agent, reader.session, reader.read_by) == ("ann", "monday", "get")
    assert [it.path for it in reader.wrote] == ["wiki/b.md"]
    assert {it.path: it.sessions for it in admin.usage("wiki/")}["wiki/a.md"] == 1


def test_a_pinned_undo_skips_what_changed_since_its_preview(admin, ann):
    for name in "ab":
        ann.create(f"wiki/{name}.md", "Right\n")
        ann.with_session("bad").append(f"wiki/{name}.md", "Wrong\n")
    undo = Undo(agent="ann", session="bad")
    preview = admin.preview_undo(undo)
    assert [(it.action, it.removed.listed) for it in preview] == [("rewrite", ("Wrong",))] * 2
    ann.append("wiki/b.md", "Later\n")
    done, skipped = admin.apply_undo(undo, pin=preview.revision, message="Bad session")
    assert (skipped.action, skipped.revision) == ("skip", None) and skipped.conflict
    page = admin.get("wiki/a.md")
    assert (page.content, page.revision) == ("Right\n", done.revision)
    with pytest.raises(Invalid):
        admin.apply_undo(Undo())
    with pytest.raises(TypeError, match="must be an Undo"):
        admin.apply_undo("wiki/")


def test_a_large_undo_is_several_commits(admin, ann):
    ann.commit_each(Change.create(f"wiki/{number}.md", "") for number in range(1001))
    steps = admin.apply_undo(Undo(agent="ann"))
    assert len(steps) == 1001 and len({it.revision for it in steps}) > 1
    assert list(admin.list("wiki/")) == []


def test_purges_erase_text(admin):
    first = admin.create("a.md", "Private").revision
    admin.edit("a.md", "Private", "Public")
    assert admin.purge("a.md").kept
    with pytest.raises(Erased):
        admin.get("a.md", at=first)
    source = admin.add_source("chat", [Turn("user", "Private")])
    assert admin.purge_source(source.id) and admin.source(source.id).purged
    proposal = admin.propose([Change.append("a.md", "Private")], reason="why")
    assert admin.purge_proposal(proposal.id)
    assert [it.state for it in admin.proposals(all=True)] == ["purged"]
