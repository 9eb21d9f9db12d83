import pytest

from memhold import BadEvidence, Change, Check, Conflict, Invalid, Turn

CHAT = [Turn("user", "The port is 6543 now"), Turn("result", "ok", tool="shell", call="1")]


def test_a_source_gets_only_its_new_turns(ann, ben):
    assert ann.add_source("chat", CHAT[:1], session="s1").turns == 1
    ann.add_source("chat", CHAT)
    source = ann.add_source("chat", iter(CHAT))
    assert [each.turn for each in ann.turns("chat")] == CHAT
    assert [each.number for each in ann.turns(source.id, first=1)] == [1]
    with pytest.raises(Conflict, match="other turns"):
        ann.add_source("chat", CHAT[::-1])

    assert list(ben.sources()) == []
    ann.share_source(source.id, readers=["ben"])
    assert ben.source("chat").session == "s1"
    assert [each.number for each in ben.search_sources("port")] == [0]


def test_a_large_source_goes_in_pieces(ann):
    turns = [Turn("document", "明天部署😀 " * 100_000), *[Turn("user", "hello")] * 1500]
    for _ in range(2):
        ann.add_source("long", turns)
    stored = [each.turn for each in ann.turns("long")]
    assert "".join(turn.text for turn in stored) == "".join(turn.text for turn in turns)
    assert sum(not turn.continues for turn in stored) == len(turns)


def test_a_proposal_is_reviewed_and_accepted_under_the_owners_lease(ann, ben):
    ann.create("wiki/db.md", "- The port is 5432\n")
    ben.add_source("chat", CHAT)
    change = Change.edit("wiki/db.md", "5432", "6543")
    with pytest.raises(BadEvidence):
        ben.propose([change], reason="it moved", evidence=[("chat", "The port is 7000")])
    checks = [Check(name="ping", passed=True)]
    filed = ben.propose(
        [change], reason="it moved", evidence=[("chat", "port is 6543")], checks=checks
    )

    review = ann.review(filed.id)
    assert review.pages[0].removed == ("- The port is 5432",)
    assert [fact.text for fact in review.lost] == ["5432"]
    assert (review.evidence[0].kind, list(review.checks)) == ("user", checks)
    assert ann.status().proposals == 1
    with ann.lease("wiki/db.md"):
        assert ann.accept(filed.id, shown=review.digest).state == "accepted"
    assert ann.get("wiki/db.md").content == "- The port is 6543\n"


def test_rejecting_and_citing(ann, ben):
    ann.create("wiki/db.md", "")
    filed = ben.propose([Change.append("wiki/db.md", "- a guess")], reason="why not")
    assert ann.reject(filed.id, message="no evidence").message == "no evidence"
    assert list(ann.proposals()) == [] and next(ann.proposals(all=True)).state == "rejected"
    source = ann.add_source("chat", CHAT)
    ann.append("wiki/db.md", "- The port is 6543", cite=source.id)
    assert list(ann.history("wiki/db.md"))[-1].sources == (source.id,)


def test_a_retry_gets_its_proposal_even_after_the_source_was_purged(daemon, admin):
    source = admin.add_source("talk", [Turn("user", "It moved")]).id
    options = {"reason": "why", "evidence": [(source, "It moved")], "request_id": "once"}
    first = admin.propose([Change.append("a.md", "It moved")], **options)
    daemon.cli("source", "purge", str(source))
    assert admin.propose([Change.append("a.md", "It moved")], **options).id == first.id


def test_part_of_a_proposal_is_reviewed_and_accepted(admin, ann, ben):
    changes = [Change.create(f"wiki/{name}.md", name) for name in "ab"]
    filed = ben.propose(changes, reason="two pages", leave_unclaimed=True)
    with pytest.raises(Invalid, match="no page"):
        admin.accept(filed.id, only=[])
    review = admin.review(filed.id, only="wiki/b.md")
    assert [page.path for page in review.pages] == ["wiki/b.md"]
    assert admin.accept(filed.id, only=["wiki/b.md"], shown=review.digest).left_out == (
        "wiki/a.md",
    )
    assert [(page.path, page.owner) for page in ann.list("wiki/")] == [("wiki/b.md", None)]
    assert [(it.path, it.partial) for it in ben.decisions().items] == [("wiki/a.md", True)]
