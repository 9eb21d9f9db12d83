from datetime import timedelta

import pytest

from memhold import Conflict, Forbidden, Memory, Unauthenticated


def test_grants_and_tokens(admin):
    first = admin.add_agent("ann", grants={"wiki/": "write"}, ttl=timedelta(hours=1))
    agent = admin.agent("ann")
    assert agent.added_by == "admin" and agent.expires > agent.added
    admin.create("hr/pay.md", "")
    admin.set_grants("ann", {"hr/": "none", "wiki/": None})
    grants = {grant.folder: grant.level for grant in admin.agent("ann").grants}
    assert grants == {"/": "propose", "hr/": "none"}
    with pytest.raises(Forbidden):
        Memory(token=first).get("hr/pay.md")

    second, third = admin.rotate_token("ann"), admin.add_token("ann", token_ttl=60)
    admin.revoke_tokens("ann", only=second)
    assert Memory(token=third).status().agent.tokens == 1
    for ended in (first, second):
        with pytest.raises(Unauthenticated):
            Memory(token=ended).status()


def test_owners_and_retirement(admin, ann, ben):
    assert admin.owner("wiki/a.md") is None
    admin.assign("wiki/a.md", "ann", expected_owner="")
    with pytest.raises(Conflict):
        admin.assign("wiki/a.md", "ben", expected_owner="")
    admin.assign("wiki/", "ben", beneath="keep")
    owners = [(each.path, each.owner) for each in admin.owners("wiki/")]
    assert owners == [("wiki/", "ben"), ("wiki/a.md", "ann")]
    assert admin.unassign("wiki/a.md", expected_owner="ann").owner == "ben"

    admin.retire_agent("ben", to="ann")
    assert admin.owner("wiki/a.md").owner == "ann"
    assert [agent.name for agent in admin.agents()] == ["admin", "ann"]
    assert list(admin.agents(all=True))[-1].retired_to == "ann"


def test_an_agent_that_has_called_shows_its_load(daemon, admin, ann):
    ann.create("wiki/a.md", "text")
    load = admin.agent("ann").load
    assert load.steps > 0 and (load.queued, load.busy) == (0, 0)
    [listed] = [it["load"] for it in daemon.cli("agent", "ls") if it["name"] == "ann"]
    assert listed.keys() == {"work_ms", "steps", "calls", "queued", "memory_bytes", "busy"}


def test_a_retirement_is_previewed_and_an_agent_that_was_locked_out_is_adopted(admin):
    lead = Memory(token=admin.add_agent("lead", grants={"wiki/": "manage"}))
    cy = Memory(token=lead.add_agent("cy", grants={"wiki/": "write"}))
    lead.create("wiki/a.md", "")
    preview = admin.preview_retirement("lead", to="admin")
    assert "wiki/a.md" in preview.paths and preview.tokens == 1
    assert [(each.name, each.parent) for each in preview.adopted] == [("cy", "admin")]

    admin.retire_agent("lead", to="admin", lock_out=True)
    with pytest.raises(Forbidden):
        cy.create("wiki/b.md", "")
    admin.adopt_agent("cy", by="admin")
    cy.create("wiki/b.md", "")


def test_a_brief_has_the_project_that_is_named_and_no_other(admin, ann):
    admin.create("projects/shop.1a2b3c4d-9e8f/build.md", "Use make")
    admin.create("projects/blog.00000000-1111/build.md", "Use hugo")
    brief = ann.brief(project="shop.1a2b3c4d")
    assert brief.project == "shop.1a2b3c4d-9e8f"
    assert "Use make" in brief.text and "hugo" not in brief.text
    assert ann.brief().project is None
