"""Leases, pools, agents, sessions and the log in the console."""

import random
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from browsing import follow, on_all_screens, press, says, sign_in
from memhold import Change, Memory, NotOwner, Unauthenticated
from rig import wait_until


def acquire(daemon, path, agent="ann"):
    return daemon.cli("--as", agent, "lease", "acquire", path, "--ttl", "1h")[0]["fence"]


def test_the_stuck_lease_is_first_and_its_waiters_are_named(console, daemon, admin, ann, threads):
    for number in range(66):
        acquire(daemon, f"wiki/{number:02}.md")
    began = datetime.now(UTC)
    waits = []
    for label in ["first", "second"]:
        waits.append(threads.submit(ann.with_session(label).append, "wiki/60.md", label, wait=60))
        wait_until(lambda: sum(it.waiters for it in admin.leases()) == len(waits))
    listed = {it["path"]: it["waiting"] for it in daemon.cli("lease", "ls")}
    assert [(it["agent"], it["session"]) for it in listed["wiki/60.md"]] == [
        ("ann", "first"),
        ("ann", "second"),
    ]
    assert listed["wiki/00.md"] == [] and set(listed["wiki/60.md"][0]) == {
        "agent",
        "session",
        "since",
    }
    first, second = next(it.waiting for it in admin.leases() if it.waiters)
    assert began - timedelta(seconds=1) < first.since <= second.since <= datetime.now(UTC)

    console.goto("/leases")
    expect(console.locator("tbody tr").first).to_contain_text(
        re.compile(r"ann first has waited.*ann second has waited", re.S)
    )
    order = [60, *range(60), *range(61, 66)]
    assert on_all_screens(console, "td.path") == [f"wiki/{it:02}.md" for it in order]
    console.goto("/leases?path=wiki/60.md")
    expect(console.locator("td.path")).to_have_text(["wiki/60.md"])
    follow(console, "Break")
    says(console, "2 waiting calls can go on")
    press(console, "Break the lease")
    [wait.result() for wait in waits]


def test_every_pool_and_failure_is_shown_and_work_is_offered_again(console, admin, ann):
    admin.offer([f"wiki/a/bad-{number:02}.md" for number in range(15)], max_attempts=1)
    for number in range(15):
        ann.next_claim("wiki/a/").give_back(f"no scan {number}")
    for start in range(0, 6000, 1000):
        admin.offer([f"wiki/a/{number}.md" for number in range(start, start + 1000)])
    admin.offer([f"wiki/p{number:02}/a.md" for number in range(25)])
    console.goto("/leases")
    pools = on_all_screens(console, ".pool .path")
    assert pools == ["wiki/", "wiki/a/", *[f"wiki/p{number:02}/" for number in range(25)]]

    console.goto("/leases")
    follow(console, "15 failed")
    expect(console.locator("td q")).to_have_text([f"no scan {number}" for number in range(15)])
    follow(console, "Withdraw all")
    console.go_back()
    console.get_by_role("link", name="Withdraw", exact=True).first.click()
    press(console, "Withdraw")
    says(console, "1 page withdrawn.")
    console.goto("/work?path=wiki/a/&state=failed")
    follow(console, "Offer all again")
    says(console, "This offers 14 pages again")
    press(console, "Offer again")
    says(console, "14 pages offered again.", "6,014 waiting", "0 failed")


def test_claimed_work_cannot_be_reassigned_and_breaking_it_says_that_it_fails(
    console, daemon, admin, ann
):
    admin.offer(["wiki/a.md"], max_attempts=2)
    for then in ["is on offer again", "has failed"]:
        daemon.cli("--as", "ann", "pool", "claim", "wiki/", "--ttl", "1h")
        for view in ["/page?path=wiki/a.md", "/leases"]:
            console.goto(view)
            expect(console.get_by_text("Reassign")).to_have_count(0)
        follow(console, "Break")
        says(console, "of 2 ends undone")
        press(console, "Break the lease")
        says(console, f"Its work {then}.")


def test_a_lease_keeps_its_events_on_every_screen_of_a_timeline(console, daemon, admin, ann, ben):
    ann.create("wiki/a.md", "")
    with ann.lease("wiki/a.md"):
        ann.append("wiki/a.md", "- leased")
        for number in range(210):
            with pytest.raises(NotOwner):
                ben.with_session(f"s{number}").append("wiki/a.md", "x")
        console.goto("/timeline?path=wiki/a.md")
        while_live = console.locator("a[rel=next]").get_attribute("href")
    console.goto("/timeline?path=wiki/a.md")
    for url in [console.locator("a[rel=next]").get_attribute("href"), while_live]:
        console.goto(url)
        held, unleased = console.locator(".timeline > li").all_inner_texts()
        assert "took lease" in held and "released" in held and "+8 bytes" in held
        assert "Without a lease" in unleased and "refusal" not in unleased


def test_events_say_what_happened(console, admin, ann, ben):
    label = "a-session-label-that-is-much-longer-than-twenty-characters"
    ann.with_session(label).create("wiki/a.md", "x" * 999 + "\n")
    console.goto("/")
    expect(console.locator(".chart.writes figcaption span")).to_have_text("1 write")
    shown = console.locator(".who small").first
    assert shown.evaluate("it => it.scrollWidth <= it.clientWidth") and shown.inner_text() == label

    last = ann.append("wiki/a.md", "- four").revision
    ann.move("wiki/a.md", "wiki/b.md", base=last)
    with pytest.raises(NotOwner):
        ben.append("wiki/b.md", "x")
    admin.offer(["wiki/w.md"])
    ann.next_claim("wiki/").give_back("no luck")
    console.goto("/log")
    says(console, "+6 bytes", "wiki/a.md → wiki/b.md", "tried append; NOT_OWNER")
    console.goto("/timeline?path=wiki/w.md")
    expect(console.locator(".bar .tag.bad")).to_have_text("attempt failed: released")
    expect(console.locator(".timeline .good")).to_have_count(0)


def test_all_agents_and_sessions_are_counted_and_can_be_searched(console, admin):
    agents = [Memory(token=admin.add_agent(f"agent-{number}")) for number in range(13)]
    owners = [min(number, 12) for number in range(318)]
    for number, owner in enumerate(owners):
        agents[owner].with_session(f"Run-{number}").append(f"agents/agent-{owner}/a.md", "x")
    console.goto("/")
    # Admin, which added them, acted too, and in no session.
    expect(console.locator(".card").first).to_have_text(
        "Active agents14319 sessions in the last 10 min"
    )
    follow(console, "List them all")
    expect(console).to_have_url(re.compile("/sessions"))
    labels = on_all_screens(console, "td.path")
    assert labels == [f"Run-{number}" for number in reversed(range(318))]
    console.goto("/sessions?q=run-1&agent=agent-11")
    expect(console.locator("td.path")).to_have_text(["Run-11"])


def test_refusals_are_grouped_and_lead_to_their_events(console, ann, ben):
    ann.create("wiki/a.md", "")
    for label in "abc":
        with pytest.raises(NotOwner):
            ben.with_session(label).append("wiki/a.md", "x")
    for who in [ann, ben]:
        with pytest.raises(Exception, match="access"):
            who.create("other/a.md", "")
    console.goto("/refusals")
    expect(console.locator("tbody tr").first).to_contain_text(
        re.compile(r"ben\s+4\s+NOT_OWNER \(3\), FORBIDDEN \(1\)")
    )
    follow(console, "By reason")
    expect(console.locator("td.path")).to_have_text(["NOT_OWNER", "FORBIDDEN"])
    follow(console, "ben (1)")
    expect(console.locator("tbody tr")).to_have_text([re.compile("ben.*FORBIDDEN", re.S)])


def test_a_person_is_invited_seen_revoked_and_retired(console, daemon, admin, ben, tmp_path):
    console.goto("/agents")
    follow(console, "Invite a person")
    for label, text in [("Their name", "cy"), ("may write", "wiki/"), ("How long", "soon")]:
        console.get_by_label(label).fill(text)
    press(console, "Invite")
    expect(console.get_by_role("alert")).to_contain_text("soon")
    console.get_by_label("How long").fill("1h")
    press(console, "Invite")
    code = console.locator(".code").inner_text().removeprefix("memhold join ")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        patch.setenv("HOME", str(tmp_path))
        patch.delenv("MEMHOLD_DATA")
        cy = Memory.join(code)
    cy.create("wiki/cys.md", "")

    console.reload()
    expect(console.get_by_role("row").filter(has_text="wiki/")).to_contain_text("write")
    follow(console, "Brief")
    expect(console.locator("pre")).to_contain_text("wiki/cys.md")
    assert console.locator("pre").text_content() == cy.brief().text
    console.go_back()
    follow(console, "Revoke its tokens")
    press(console, "Revoke them")
    says(console, "Revoked 1 token of cy.")
    with pytest.raises(Unauthenticated):
        cy.get("wiki/cys.md")
    follow(console, "Retire")
    console.get_by_label("Its pages go to").fill("ben")
    press(console, "Preview")
    says(console, "wiki/cys.md goes to ben", "Admin gets 1 private folder")
    press(console, "Retire cy")
    says(console, "retired to ben")
    assert admin.get("wiki/cys.md").owner == "ben"


def test_only_admin_sees_anothers_brief_and_that_is_no_read_of_theirs(tab, daemon, admin, ann, ben):
    ann.create("wiki/a.md", "")
    sign_in(tab, daemon, "admin")
    tab.goto("/brief?agent=ann")
    says(tab, "wiki/a.md")
    assert admin.trace("wiki/a.md").readers == ()
    sign_in(tab, daemon, "ben")
    assert tab.goto("/brief?agent=ann").status == 403


def test_a_typed_limit_is_previewed_before_anything_is_undone(console, ann):
    run = ann.with_session("run")
    kept = run.create("wiki/a.md", "- kept\n").revision
    run.append("wiki/a.md", "- wrong")
    console.goto("/undo?session=run")
    console.get_by_label("Only what it wrote after").fill(str(kept))
    console.get_by_label("Why").fill("a & b")
    press(console, "Undo this session")
    says(console, "Nothing is undone yet", f"Revision {kept} stays")
    expect(console.locator("del")).to_have_text(["- wrong"])
    expect(console.get_by_label("Why")).to_have_value("a & b")
    press(console, "Undo these writes")
    says(console, "1 step undone.")
    assert ann.get("wiki/a.md").content == "- kept\n"


@pytest.mark.parametrize("act", ["undo", "break", "accept"])
def test_a_form_that_is_sent_twice_is_done_once_and_says_so(console, daemon, admin, ann, ben, act):
    ann.with_session("run").create("wiki/a.md", "- one\n")
    filed = ben.propose([Change.append("wiki/a.md", "- two")], reason="why")
    acquire(daemon, "wiki/b.md")
    view, button, news = {
        "undo": ("/undo?session=run", "Undo this session", "1 step undone."),
        "break": ("/preview/break?path=wiki/b.md", "Break the lease", "is broken."),
        "accept": (f"/proposal?id={filed.id}", "Accept", "is accepted"),
    }[act]
    console.goto(view)
    # On a slow link the first clicks arrive, and their answers are never shown.
    console.get_by_role("button", name=button).evaluate(
        """button => Promise.all([1, 2].map(() => fetch(button.form.action, {
            method: "POST", redirect: "manual",
            body: new URLSearchParams(new FormData(button.form, button)),
        })))"""
    )
    done = admin.status().revision
    press(console, button)
    expect(console.get_by_role("status").last).to_contain_text(news)
    assert admin.status().revision == done and list(admin.events(kinds=["refusal"])) == []


def test_times_and_labels_are_read_as_people_type_them(console, ann):
    ann.with_session("run").create("wiki/a.md", "")
    ann.with_session(" padded ").create("wiki/b.md", "")
    earlier = (datetime.now(ZoneInfo("Asia/Tokyo")) - timedelta(hours=23)).replace(second=0)
    for typed, sent in [
        (" 2020-01-02 9:30 ", "2020-01-02T00:30:00Z"),
        (f"{earlier:%H:%M}", f"{earlier.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"),
    ]:
        console.goto("/log")
        console.get_by_label("Since").fill(typed)
        console.get_by_label("Session").fill("run ")
        press(console, "Filter")
        expect(console).to_have_url(re.compile(sent.replace(":", "%3A")))
        expect(console.locator("td.path").first).to_have_text("wiki/a.md")
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    for query, count in [
        ("since=2020-01-02+9:30", 2),
        (f"since={hour_ago.hour}:{hour_ago:%M}", 2),
        (f"until={hour_ago:%H:%M}", 0),
        ("session=+padded+", 1),
    ]:
        console.goto(f"/log?kind=page&{query}")
        expect(console.locator("tbody tr")).to_have_count(count)
        expect(console.get_by_role("alert")).to_have_count(0)


def test_a_mistake_keeps_its_form(console):
    for view, name in [
        *[(view, "path") for view in ["log?", "leases?", "pools?", "proposals?", "refusals?"]],
        *[("log?", "since"), ("brief?", "lines"), ("sessions?", "agent"), ("brief?", "agent")],
    ]:
        console.goto(f"/{view}{name}=a/../b")
        expect(console.get_by_role("alert")).to_be_visible()
        expect(console.locator(f"form.filter [name={name}]")).to_have_value("a/../b")
    console.goto("/undo?agent=admin&since=2026-02-31")
    expect(console.get_by_role("alert")).to_contain_text("is not a time")
    expect(console.get_by_label("Only what it wrote after")).to_have_value("2026-02-31")


def test_a_shared_url_outlasts_a_sign_in_link_and_an_old_tab_signs_out(tab, daemon):
    assert tab.goto("/log?kind=page&agent=admin").status == 401
    sign_in(tab, daemon, "admin")
    expect(tab).to_have_url(re.compile(r"/log\?kind=page&agent=admin$"))
    tab.goto("/preview/invite")
    other = tab.context.new_page()
    sign_in(other, daemon, "admin")
    expect(other.get_by_role("heading", name="Overview")).to_be_visible()
    press(tab, "Invite")
    expect(tab.get_by_role("alert")).to_contain_text("from an earlier sign-in")
    sign_in(other, daemon, "admin")
    press(tab, "Sign out")
    expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
    assert other.reload().status == 401


def test_a_manager_is_told_when_a_path_is_not_its_own(tab, daemon, admin, ann):
    ann.create("wiki/a.md", "")
    admin.add_agent("warden", grants={"other/": "manage"})
    sign_in(tab, daemon, "warden")
    tab.goto("/timeline?path=wiki/a.md")
    says(tab, "warden does not manage wiki/a.md")
    tab.goto("/log?path=wiki/")
    says(tab, "You do not manage wiki/")


def test_an_undo_leaves_a_page_that_its_preview_skipped_for_a_lease(console, admin, ann):
    for name in "ab":
        ann.with_session("run").create(f"wiki/{name}.md", "x")
    with ann.lease("wiki/b.md"):
        console.goto("/undo?session=run")
        says(console, "It is leased to ann")
    press(console, "Undo this session")
    says(console, "1 step undone, and 1 conflict left.")
    assert [page.path for page in admin.list("wiki/")] == ["wiki/b.md"]


def test_the_quick_preview_of_an_agents_undo_has_the_steps_of_the_full_one(console, daemon, admin):
    admin.set_folder("wiki/", accept_appends=True)
    cy, di = (Memory(token=admin.add_agent(it, grants={"wiki/": "write"})) for it in ["cy", "di"])
    dice, paths = random.Random(7), [f"wiki/{number}.md" for number in range(130)]
    di.commit([Change.create(path, "- first\n") for path in paths[::2]])
    cy.commit([Change.create(path, "- first\n") for path in paths[1::2]])
    for step in range(600):
        at = dice.randrange(len(paths))
        dice.choice([cy, di]).append(paths[at], f"- line {step}\n")
        if step % 30 == 0:
            old, paths[at] = paths[at], f"wiki/moved-{step}.md"
            [di, cy][at % 2].move(old, paths[at], base=admin.get(old).revision)
    full = daemon.cli("undo", "--of-agent", "cy", "--since", "0")
    steps = [it for it in full if "action" in it]
    console.goto("/undo?agent=cy&since=0")
    assert on_all_screens(console, ".bar .path") == [it["path"] for it in steps]
    console.goto("/undo?agent=cy&since=0")
    assert on_all_screens(console, "del") == [line for it in steps for line in it["removed"]]
    assert len(steps) > 100
