"""Reviewing proposals in the console."""

from playwright.sync_api import expect

from browsing import follow, press, says, sign_in
from memhold import Change, ProposedLine, Refusal


def kept_append(agent, path, text):
    try:
        agent.append(path, text, or_propose=True)
    except Refusal as why:
        assert why.proposal, why


def test_forty_appends_are_read_and_decided_with_one_key_each(tab, daemon, admin, ann, ben):
    ann.create("wiki/a.md", "")
    kept_append(admin, "wiki/a.md", "- by another author")
    facts = [f"- fact {number}" for number in range(40)]
    for fact in facts:
        kept_append(ben, "wiki/a.md", fact)
    sign_in(tab, daemon, "ann")
    tab.goto("/proposals?author=ben")
    expect(tab.locator("td.text > a")).to_have_text([f"Append: {fact}" for fact in facts])
    tab.keyboard.press("j")
    for number, fact in enumerate(facts):
        expect(tab.locator("ins")).to_have_text([fact])
        tab.wait_for_load_state()
        tab.keyboard.press("r" if number % 4 == 0 else "a")
    expect(tab.get_by_role("heading", level=1)).to_contain_text("accepted")
    kept = [fact for number, fact in enumerate(facts) if number % 4]
    assert ann.get("wiki/a.md").content.splitlines() == kept
    assert [it.agent for it in ann.proposals()] == ["admin"]


def test_several_are_decided_together_and_one_that_fails_is_named(console, admin, ann, ben):
    for name in "abc":
        ann.create(f"wiki/{name}.md", "")
        kept_append(ben, f"wiki/{name}.md", f"- for {name}")
    last = list(admin.proposals())[-1].id
    console.goto("/proposals")
    console.get_by_label("All on this screen").check()
    press(console, "Decide the ticked ones")
    expect(console.locator("ins")).to_have_text(["- for a", "- for b", "- for c"])
    with ann.lease("wiki/c.md"):
        press(console, "Accept 3")
        says(console, f"2 proposals accepted. Proposal {last} was not accepted, because wiki/c.md")
    assert [ann.get(f"wiki/{name}.md").content for name in "abc"] == ["- for a", "- for b", ""]


def test_a_refused_accept_keeps_its_note_and_typing_decides_nothing(console, admin, ann, ben):
    ann.create("wiki/a.md", "")
    filed = ben.propose([Change.append("wiki/a.md", "- x")], reason="why")
    console.goto(f"/proposal?id={filed.id}")
    console.keyboard.type("na rare remark\n")
    with ann.lease("wiki/a.md"):
        press(console, "Accept")
        expect(console.get_by_role("alert")).to_contain_text("is leased to ann")
    expect(console.get_by_label("A note")).to_have_value("a rare remark")


def test_a_large_proposal_can_be_read_whole(console, ann, ben):
    ann.create("wiki/a.md", "")
    text = "\n".join(f"- line {number}" for number in range(12_000))
    filed = ben.propose([Change.append("wiki/a.md", text)], reason="long")
    console.goto(f"/proposal?id={filed.id}")
    follow(console, "Show every line")
    expect(console.locator("ins")).to_have_count(12_000)


def test_a_proposal_that_needs_a_manager_says_so(tab, daemon, ann, ben):
    ann.create("wiki/a.md", "")
    filed = ben.propose([], lines=[ProposedLine("wiki/a.md", "Read this")], reason="promote it")
    sign_in(tab, daemon, "ann")
    tab.goto(f"/proposal?id={filed.id}")
    says(tab, "That needs a manager of all its pages.")
    expect(tab.get_by_role("button", name="Accept")).to_have_count(0)


def test_a_stale_proposal_is_left_out_of_several_and_links_to_no_other_page(console, ann, ben):
    made = ann.create("wiki/a.md", "- one").revision
    filed = ben.propose([Change.replace("wiki/a.md", "- two", base=made)], reason="why")
    ann.delete("wiki/a.md", base=made)
    ann.create("wiki/a.md", "another page")
    console.goto(f"/preview/decide?p{filed.id}=on")
    says(console, "It is stale")
    expect(console.get_by_role("button", name="Accept")).to_have_count(0)
    follow(console, f"Proposal {filed.id}")
    says(console, "wiki/a.md")
    expect(console.get_by_role("link", name="wiki/a.md")).to_have_count(0)


def test_a_page_is_left_out_and_the_rest_shows_what_it_loses(console, admin, ann, ben):
    base = ann.create("wiki/old.md", "- The port is 5432\n").revision
    moved = [
        Change.create("wiki/new.md", "- The port is 5432\n"),
        Change.delete("wiki/old.md", base=base),
    ]
    filed = ben.propose([*moved, Change.create("wiki/third.md", "x")], reason="Tidy")
    console.goto(f"/proposal?id={filed.id}")
    lost = console.locator(".card", has_text="Lost").locator("strong")
    expect(lost).to_have_text("0")
    for path in ["wiki/third.md", "wiki/new.md"]:
        console.locator("section", has_text=path).get_by_role("link", name="Leave out").click()
    expect(lost).to_have_text("1")
    expect(console.get_by_role("link", name="Leave out")).to_have_count(0)
    expect(console.get_by_role("main")).to_contain_text("changes to wiki/new.md wiki/third.md")
    press(console, "Accept this part")
    says(console, "accepted in part")
    assert list(admin.list("wiki/")) == []
    assert admin.review(filed.id).proposal.left_out == ("wiki/new.md", "wiki/third.md")
