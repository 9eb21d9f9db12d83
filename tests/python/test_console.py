"""The console, in a real browser."""

import re
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from browsing import follow, press
from memhold import Change, Check, LeaseLost, Memory, Turn
from rig import wait_until

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)<'\">"


def test_an_operator_sees_a_write_breaks_a_lease_accepts_and_undoes(console, admin, ann, ben):
    expect(console.get_by_role("heading", name="Overview")).to_be_visible()
    ann.create("wiki/db.md", "- The port is 5432\n")
    expect(console.get_by_role("row").filter(has_text="create")).to_contain_text("wiki/db.md")

    console.get_by_role("link", name="Leases", exact=True).click()
    with ann.lease("wiki/db.md"):
        ann.append("wiki/db.md", "- under the lease\n")
        console.get_by_text("Break", exact=True).click()
        console.get_by_label("Why, for the log").fill("it hangs")
        press(console, "Break the lease")
        expect(console.get_by_role("status").last).to_have_text(
            "The lease on wiki/db.md is broken."
        )
        with pytest.raises(LeaseLost):
            ann.append("wiki/db.md", "too late")
    console.goto("/timeline?path=wiki/db.md")
    hold = console.get_by_role("listitem").filter(has_text="took lease")
    for part in ["ann", "append", "broken", "it hangs"]:
        expect(hold).to_contain_text(part)

    source = ben.add_source(
        "chat", [Turn(kind="user", text="Mind that it is 6543 now, I said.")], session="s"
    )
    change, check = (
        Change.edit("wiki/db.md", "5432", "6543"),
        Check(name="quiz", passed=True, output="9 of 9"),
    )
    ben.propose(
        [change], reason="It moved", evidence=[(source.id, "it is 6543 now")], checks=[check]
    )
    follow(console, "Proposals")
    follow(console, "It moved")
    expect(console.locator("del")).to_have_text("- The port is 5432")
    expect(console.locator("mark").locator("..")).to_have_text("Mind that it is 6543 now, I said.")
    for part in ["afterwards: 5432 → 6543", "1 of 1 session", "9 of 9"]:
        expect(console.get_by_role("main")).to_contain_text(part)
    # A value that a quote corrects is no loss.
    expect(console.locator(".card", has_text="Lost").locator("strong")).to_have_text("0")
    press(console, "Accept")
    expect(console.get_by_role("heading", level=1)).to_contain_text("accepted")

    ann.with_session("misled").append("wiki/db.md", "- poison\n")
    ann.append("wiki/db.md", "- later\n")
    console.get_by_role("link", name="Log", exact=True).click()
    follow(console, "misled")
    follow(console, "Undo")
    expect(console.locator("del")).to_have_text("- poison")
    press(console, "Undo this session")
    expect(console.get_by_role("main")).to_contain_text("1 step undone.")
    assert admin.get("wiki/db.md").content == "- The port is 6543\n- under the lease\n- later\n"


def test_script_in_a_page_path_session_or_message_stays_text(console, daemon, admin):
    name = HOSTILE
    agent = Memory(token=admin.add_agent(name, grants={"/": "write"}), session=HOSTILE)
    path = f"{HOSTILE}/{HOSTILE}.md"
    blocks = [
        f"---\ndescription: {HOSTILE}\n---\n## {HOSTILE}",
        HOSTILE,
        f"<div>\n{HOSTILE}\n</div>",
        "[run](javascript:alert(3)) [run]( JaVaScRiPt:alert(4))",
        "<data:text/html,x> [x](&#106;avascript:1)",
        f"![picture](http://127.0.0.1:1/spy.png) [[{HOSTILE}]]",
        '[q](http://127.0.0.1:1/"onmouseover=alert(5))',
        f"```{HOSTILE}\nx\n```",
        "| a |\n|--:|\n| b |",
    ]
    text = "\n\n".join(blocks)
    agent.create(path, "first", message=HOSTILE)
    agent.update(path, lambda _: text, message=HOSTILE)
    agent.get(path)
    source = agent.add_source(HOSTILE, [Turn(kind="user", text=HOSTILE)], session=HOSTILE)
    check = Check(name=HOSTILE, passed=False, output=HOSTILE)
    filed = agent.propose(
        [Change.append(path, HOSTILE)],
        reason=HOSTILE,
        evidence=[(source.id, HOSTILE)],
        checks=[check],
    )
    admin.promote(path, HOSTILE)
    admin.offer([f"{HOSTILE}/work"])
    views = {
        **dict.fromkeys(["", "pages", "brief", "table", "leases", "log", "proposals"], ""),
        **dict.fromkeys(["page", "history", "diff", "blame", "readers", "timeline"], "path={path}"),
        **dict.fromkeys(["session", "undo"], "session={text}"),
        **dict.fromkeys(["agents", "sessions", "pools", "work"], ""),
        **dict.fromkeys(["edit", "preview/break", "preview/assign"], "path={path}&agent={text}"),
        **dict.fromkeys(["agent", "preview/revoke", "preview/retire"], "name={text}&heir=admin"),
        "preview/decide": f"p{filed.id}=on",
        "search": "q={text}",
        "transcript": f"id={source.id}",
        "proposal": f"id={filed.id}",
    }
    with agent.lease(path):
        for view, query in views.items():
            reply = console.goto(f"/{view}?{query.format(path=quote(path), text=quote(HOSTILE))}")
            assert reply.status == 200 and HOSTILE in console.inner_text("main"), view
            assert (
                console.locator("main :is(img, script, [onerror], [onmouseover], [style])").count()
                == 0
            ), view
            links = console.eval_on_selector_all("a", "links => links.map(link => link.protocol)")
            assert set(links) == {"http:"}, view
    for wrong in ["/page?path=/../{0}", "/log?kind={0}", "/log?since={0}&agent={0}"]:
        console.goto(wrong.format(quote(HOSTILE)))
        assert console.locator("main :is(img, script)").count() == 0


def test_links_history_revert_and_reassign(console, admin, ann, ben):
    first = ann.create(
        "wiki/计划.md", "# Plan\n\nSee [[Notes|the notes]] and [[nowhere]].\n"
    ).revision
    ann.create("wiki/deep/notes.md", "Back to [the plan](../%E8%AE%A1%E5%88%92.md).")
    admin.search("notes")
    console.goto("/pages")
    follow(console, "wiki/")
    follow(console, "计划.md")
    expect(console.locator(".dead")).to_have_text("nowhere")
    follow(console, "the notes")
    expect(console.get_by_role("complementary")).to_contain_text("计划.md")
    follow(console, "the plan")

    ann.update("wiki/计划.md", lambda _: "spoilt\n")
    follow(console, "History")
    console.get_by_role("link", name=str(first), exact=True).click()
    console.get_by_text(f"Revert to revision {first}").click()
    ann.append("wiki/计划.md", "unseen")
    press(console, "Revert the page")
    expect(console.get_by_role("alert")).to_contain_text("has changed meanwhile")
    console.get_by_role("link", name=str(first), exact=True).click()
    console.get_by_text(f"Revert to revision {first}").click()
    press(console, "Revert the page")
    expect(console.get_by_role("main")).to_contain_text(f"has the text of revision {first} again")
    assert admin.get("wiki/计划.md").content.startswith("# Plan")

    # By the keyboard alone.
    console.get_by_text("Reassign").focus()
    for key in ["Enter", "Tab", "b", "e", "n", "Enter"]:
        console.keyboard.press(key)
    expect(console.get_by_role("main")).to_contain_text("now belongs to ben")
    assert admin.get("wiki/计划.md").owner == "ben"

    page = ben.get("wiki/计划.md")
    ben.delete(page.path, base=page.revision)
    console.goto("/diff?path=" + quote(page.path))
    console.get_by_text(f"Revert to revision {page.revision}").click()
    press(console, "Revert the page")
    wait_until(lambda: len(list(admin.list("wiki/"))) == 2)


def test_the_logs_filter_is_in_the_url_and_its_times_are_the_browsers(console, ann, ben):
    console.goto("/log")
    console.get_by_role("textbox", name="Agent").fill("ben")
    console.get_by_role("combobox").select_option("page")
    console.get_by_label("Since").fill("2020-01-02 09:30")
    press(console, "Filter")
    expect(console).to_have_url(
        re.compile(r"/log\?agent=ben&kind=page&since=2020-01-02T00%3A30%3A00Z$")
    )
    ann.create("wiki/anns.md", "")
    ben.create("wiki/bens.md", "")
    expect(console.locator("tbody tr")).to_have_text([re.compile("wiki/bens.md")])


def test_a_token_shows_only_what_its_agent_may_see_and_only_while_it_lasts(tab, admin, ann):
    ann.create("wiki/open.md", "[[hidden-plan]]")
    admin.create("vault/hidden-plan.md", "hidden text, and [[open]]")
    admin.offer(["vault/hidden-work.md"])
    admin.propose([Change.append("vault/hidden-plan.md", "x")], reason="hidden reason")
    grants = {"/": "none", "wiki/": "manage"}
    token = admin.add_agent("warden", grants=grants)
    tab.goto("/log?kind=page")
    tab.get_by_label("token").fill(token)
    press(tab, "Sign in")
    expect(tab.get_by_role("link", name="wiki/open.md")).to_be_visible()
    with admin.with_session("hidden-session").lease("vault/hidden-plan.md"):
        for view in [
            "",
            "pages",
            "table",
            "brief",
            "leases",
            "log",
            "proposals?all=1",
            "search?q=text",
            "session?agent=admin",
            "undo?agent=admin&since=1h",
            "page?path=wiki/open.md",
        ]:
            assert tab.goto(f"/{view}").status == 200
            shown = tab.content().replace("hidden-plan</span>", "").replace("[[hidden-plan]]", "")
            assert (
                "hidden-" not in shown.replace("aria-hidden", "")
                and "vault" not in shown
                and "hidden reason" not in shown
            ), view
        for view in ["page", "history", "diff", "blame", "readers"]:
            assert tab.goto(f"/{view}?path=vault/hidden-plan.md").status == 403
    tab.goto("/")
    expect(tab.locator(".chart.writes strong")).to_have_text(re.compile("^[01]$"))
    admin.revoke_tokens("warden")
    expect(tab.get_by_role("status")).to_contain_text("Signed out")
    assert tab.reload().status == 401


def test_blame_from_a_line_past_the_end_shows_no_lines(console, admin):
    admin.create("a.md", "the only line")
    for line, is_shown in [(0, True), (2, False), (2**32, False), (2**32 + 1, False)]:
        assert console.goto(f"/blame?path=a.md&cursor={line}").status == 200
        assert ("the only line" in console.inner_text("main")) == is_shown, line


def test_no_view_of_the_demo_is_wider_than_a_phone(browser, daemon):
    demo = daemon.cli("demo", "--keep", TMPDIR=str(daemon.data.parent))[0]
    try:
        with browser.new_context(viewport={"width": 360, "height": 700}) as context:
            tab, seen = context.new_page(), {}
            tab.goto(demo["url"])
            waiting = [tab.url]
            while waiting:
                url = waiting.pop()
                if seen.setdefault(urlsplit(url).path, url) == url:
                    assert tab.goto(url).status == 200, url
                    assert tab.evaluate("document.documentElement.scrollWidth") <= 360, url
                    links = tab.eval_on_selector_all(
                        "a:not(.outside)", "all => all.map(it => it.href)"
                    )
                    waiting += [link for link in links if urlsplit(link).path not in seen]
            assert len(seen) >= 15, seen
    finally:
        assert daemon.cli("stop", "--data", demo["data"]) == [{"stopped": True}]
