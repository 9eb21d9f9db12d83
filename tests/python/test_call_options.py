"""The smaller calls, and the arguments that set a request's less common fields."""

from contextlib import closing
from http.client import HTTPConnection

import pytest

from memhold import (
    Change,
    Conflict,
    FolderSettings,
    Handover,
    Invalid,
    LeaseHeld,
    LeaseRequired,
    Memory,
    NotFound,
    ProposedLine,
    Turn,
    Unauthenticated,
)
from rig import wait_until


def test_a_folder_keeps_its_other_settings_unless_it_is_reset(admin):
    admin.set_folder("a/", require_leases=True)
    admin.set_folder("a/", accept_appends=False)
    assert admin.folder("a").own == FolderSettings(require_leases=True, accept_appends=False)
    assert admin.folder("a/b/").effective.require_leases
    with pytest.raises(LeaseRequired):
        admin.create("a/b/c.md", "")
    admin.set_folder("a/", max_page_bytes=9, reset=True)
    assert admin.folder("a/").own == FolderSettings(max_page_bytes=9)


def test_links_are_filtered(admin):
    def links(**filters):
        return [(it.from_, it.to) for it in admin.links("b.md", **filters)]

    admin.commit([Change.create("a.md", "[[b]]"), Change.create("b.md", "[[gone]]")])
    assert links(direction="in") == [("a.md", "b.md")]
    assert links(direction="out") == links(dead=True) == [("b.md", None)]


def test_several_handovers_are_all_or_none(admin, ann, ben):
    with pytest.raises(Conflict):
        admin.assign_all([Handover("a/", "ann"), Handover("b/", "ben", expected_owner="ann")])
    assert admin.owner("a/") is None
    made = admin.assign_all([Handover("a/", "ann"), Handover("b/", "ben")])
    assert [it.owner for it in made] == ["ann", "ben"] and made[0].revision == made[1].revision


def test_a_renewal_sets_a_tokens_time_to_live(admin):
    token = admin.add_agent("ann", token_ttl=3600)
    admin.renew_token("ann", token, token_ttl=1)
    wait_until(lambda: admin.agent("ann").tokens == 0)
    with pytest.raises(Unauthenticated):
        Memory(token=token).status()
    admin.renew_token("ann", token, token_ttl=3600)
    assert Memory(token=token).status().agent.name == "ann"
    admin.revoke_tokens("ann")
    with pytest.raises(NotFound):
        admin.renew_token("ann", token, token_ttl=3600)


def test_a_console_link_is_for_the_daemon_that_made_it(daemon, ann):
    link = ann.console_link()
    assert link.startswith(f"{daemon.address}/") and link != ann.console_link()
    with closing(HTTPConnection("127.0.0.1", daemon.port)) as browser:
        browser.request("GET", link.removeprefix(daemon.address))
        assert browser.getresponse().status < 400


def test_a_proposal_of_lines_can_be_accepted_as_it_is_filed(admin):
    base = admin.create("a.md", "", message="First").revision
    source = admin.add_source("chat", [Turn("user", "words")], session="monday")
    lines = [ProposedLine("a.md", "Read this", base=base)]
    filed = admin.propose(lines=lines, reason="why", examined=[source.id], accept=True)
    assert (filed.state, filed.examined_sessions) == ("accepted", 1)
    assert [it.line for it in admin.promotions()] == ["Read this"]
    assert [it.message for it in admin.changes(with_messages=True)] == ["First"]


def test_another_holders_fences_can_be_given(daemon, admin):
    base = admin.create("a.md", "").revision
    with Memory().lease("b.md") as lease:
        move = Change.move("a.md", "b.md", base=base)
        with pytest.raises(LeaseHeld):
            admin.apply(move)
        admin.apply(move.to_fence(lease.fence))
        proposal = admin.propose([Change.append("b.md", "More")], reason="why")
        assert admin.accept(proposal.id, fences={"b.md": lease.fence}).state == "accepted"
    with pytest.raises(Invalid, match="only a move"):
        Change.create("c.md", "").to_fence(1)


def test_a_tool_changes_a_leased_page_and_says_when_it_fails(admin):
    with admin.lease("a.md"):
        reply = admin.call_tool("memory_append", {"path": "a.md", "text": "A fact"})
    assert not reply.failed and "A fact" in admin.get("a.md").content
    assert (
        admin.call_tool("memory_read", {"path": "a.md"}).seen.revision == admin.get("a.md").revision
    )
    assert admin.call_tool("memory_read", {"path": "absent.md"}).failed
    with pytest.raises(Invalid):
        admin.call_tool("memory_absent", {})
