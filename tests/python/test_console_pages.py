"""Pages in the console: going back, editing, handing over, finding and tabulating them."""

import csv
import re

import pytest
from playwright.sync_api import expect

from browsing import all_screens, follow, on_all_screens, press, says, sign_in
from memhold import Change


def test_a_moved_page_is_reverted_to_a_version_from_before_its_path_was_used_again(console, ann):
    first = ann.create("wiki/old.md", "- first\n").revision
    second = ann.append("wiki/old.md", "- second").revision
    ann.move("wiki/old.md", "wiki/new.md", base=second)
    ann.create("wiki/old.md", "another page\n")

    console.goto("/history?path=wiki/new.md")
    console.get_by_role("link", name=str(second), exact=True).click()
    expect(console.locator("ins")).to_have_text(["- second"])
    expect(console.get_by_role("heading", level=1)).to_have_text("new.md")
    console.goto(f"/diff?path=wiki/old.md&at={first}")
    follow(console, f"Revert to revision {first}")
    expect(console.locator("del")).to_have_text(["- second"])
    press(console, "Revert the page")
    says(console, f"wiki/new.md has the text of revision {first} again")
    assert ann.get("wiki/new.md").content == "- first\n"
    assert ann.get("wiki/old.md").content == "another page\n"


def test_a_diff_of_a_deleted_page_whose_path_was_used_again_changes_nothing(console, ann):
    first = ann.create("wiki/a.md", "the first page\n").revision
    ann.delete("wiki/a.md", base=first)
    ann.create("wiki/a.md", "the second page\n")
    assert console.goto(f"/diff?path=wiki/a.md&at={first}").status == 200
    expect(console.locator("ins")).to_have_text(["the first page"])
    says(console, "an earlier page at this path")
    expect(console.get_by_role("link", name="Revert")).to_have_count(0)


@pytest.mark.parametrize("visitor", ["admin", "ann"])
def test_one_wrong_revision_is_taken_back_and_later_lines_stay(tab, daemon, ann, visitor):
    ann.create("wiki/a.md", "- port 5432\n- kept\n")
    wrong = ann.update("wiki/a.md", lambda it: it.replace("5432", "80") + "- wrong\n").revision
    ann.append("wiki/a.md", "- later")
    sign_in(tab, daemon, visitor)
    tab.goto(f"/diff?path=wiki/a.md&at={wrong}")
    follow(tab, "Take back this change")
    expect(tab.locator("del")).to_have_text(["- port 80", "- wrong"])
    expect(tab.locator("ins")).to_have_text(["- port 5432"])
    press(tab, "Take it back")
    says(tab, f"Revision {wrong} is taken back.")
    assert ann.get("wiki/a.md").content == "- port 5432\n- kept\n- later"


def test_reassigning_a_folder_hands_over_the_pages_that_it_said_it_would(console, admin, ann, ben):
    for name in "abc":
        ann.create(f"wiki/{name}.md", "")
    console.goto("/pages?path=wiki/")
    follow(console, "Assign")
    console.get_by_label("New owner").fill("nobody")
    press(console, "Preview")
    expect(console.get_by_role("alert")).to_contain_text("nobody")
    console.get_by_label("New owner").fill(" ben ")
    press(console, "Preview")
    says(console, "3 of the 3 pages", "wiki/c.md is taken from ann")
    follow(console, "let others keep")
    says(console, "0 of the 3 pages")
    follow(console, "also take")
    says(console, "3 of the 3 pages")

    ann.create("wiki/unseen.md", "")
    press(console, "Give it to ben")
    says(console, "nothing was changed", "wiki/unseen.md is taken from ann")
    assert admin.get("wiki/a.md").owner == "ann"
    press(console, "Give it to ben")
    says(console, "wiki/ now belongs to ben, with 4 of the 4 pages in it.")
    for name in ["a", "b", "c", "unseen"]:
        ben.append(f"wiki/{name}.md", "- mine")


def test_a_deleted_page_is_found_blamed_and_restored(console, ann, ben):
    made = ann.create("wiki/Deep/gone.md", "- a fact\n").revision
    ben.get("wiki/Deep/gone.md")
    ann.delete("wiki/Deep/gone.md", base=made)
    moved = ann.create("wiki/moved.md", "").revision
    ann.move("wiki/moved.md", "wiki/there.md", base=moved)
    console.goto("/pages")
    follow(console, "Deleted")
    expect(console.locator("td.path")).to_have_text(["wiki/Deep/gone.md"])
    follow(console, "gone.md")
    follow(console, "Blame")
    says(console, "- a fact", "ann")
    follow(console, "Readers")
    says(console, "ben")
    console.goto("/deleted?q=DEEP")
    follow(console, "Restore")
    press(console, "Revert the page")
    says(console, "has the text of revision")
    assert ann.get("wiki/Deep/gone.md").content == "- a fact\n"
    console.goto("/page?path=wiki/moved.md")
    says(console, "it moved to wiki/there.md")


@pytest.mark.parametrize("stored", ["\n计划\nb\n", "\ufeff计划\r\nb\r\n", "计划\nb"])
def test_an_edit_changes_only_what_was_typed(tab, daemon, ann, stored):
    ann.create("wiki/a.md", stored)
    sign_in(tab, daemon, "ann")
    tab.goto("/edit?path=wiki/a.md")
    text = tab.get_by_label("The page's text")
    text.fill(text.input_value().replace("b", "</textarea> &amp;"))
    press(tab, "Preview")
    expect(tab.locator("del")).to_have_text(["b"])
    press(tab, "Save")
    says(tab, "wiki/a.md is saved.")
    assert ann.get("wiki/a.md").content == stored.replace("b", "</textarea> &amp;")


def test_an_edit_on_a_stale_base_keeps_its_text_and_anothers_is_proposed(tab, daemon, ann, ben):
    ann.create("wiki/a.md", "- one\n")
    sign_in(tab, daemon, "ben")
    tab.goto("/edit?path=wiki/a.md")
    typed = "- one\n" + "- 长的一行\n" * 5000
    tab.get_by_label("The page's text").evaluate("(it, text) => it.value = text", typed)
    ann.append("wiki/a.md", "- unseen")
    press(tab, "Propose it to the owner")
    expect(tab.get_by_role("alert")).to_contain_text("has changed meanwhile")
    expect(tab.locator("del")).to_have_text(["- unseen"])
    assert tab.get_by_label("The page's text").input_value() == typed
    press(tab, "Propose it to the owner")
    says(tab, "proposed to the page's owner")
    assert ann.get("wiki/a.md").content == "- one\n- unseen"
    ann.accept(next(ann.proposals()).id)
    assert ann.get("wiki/a.md").content == typed


def test_an_owner_reverts_and_accepts_where_leases_are_required(tab, daemon, admin, ann, ben):
    first = ann.create("wiki/a.md", "- one\n").revision
    ann.append("wiki/a.md", "- two")
    admin.set_folder("wiki/", require_leases=True)
    sign_in(tab, daemon, "ann")
    tab.goto(f"/preview/revert?path=wiki/a.md&at={first}")
    press(tab, "Revert the page")
    says(tab, "has the text of revision")
    filed = ben.propose([Change.append("wiki/a.md", "- three")], reason="why")
    tab.goto(f"/proposal?id={filed.id}")
    press(tab, "Accept")
    says(tab, "is accepted")
    assert (ann.get("wiki/a.md").content, list(admin.leases())) == ("- one\n- three", [])


def test_a_search_counts_marks_and_reaches_every_page(console, admin):
    pages = [Change.create(f"w/{it}.md", f"# Notes\n\nThe Backups run {it}\n") for it in range(206)]
    admin.commit([*pages, Change.create("zh.md", "今天的备份计划很好")])
    console.goto("/search?q=backup")
    says(console, "Found in 206 pages; these are 1 to 20")
    expect(console.locator("mark").first).to_have_text("Backups")
    names = on_all_screens(console, ".hit .path")
    assert sorted(names) == sorted(f"w/{it}.md" for it in range(206))
    console.goto("/search?q=备份计划")
    expect(console.locator("mark")).to_have_text(["备份计划"])


def test_links_lead_to_headings_and_an_embedded_page_is_no_image(console, admin):
    filler = "text\n\n" * 200
    admin.create("b.md", f"{filler}## Set-up `v1.2`\n{filler}## 计划\n{filler}## 计划\n{filler}")
    links = "[[b#Set-up v1.2|one]] [two](b.md#%E8%AE%A1%E5%88%92-1) [three](#far-below)"
    admin.create("a.md", f"{links} ![[b]] ![[x.png]]\n\n{filler}## Far below\n")
    admin.search("text")
    for name, at in [("one", 0), ("two", 2), ("three", 0)]:
        console.goto("/page?path=a.md")
        expect(console.locator(".prose .tag")).to_have_text(["embedded page", "image"])
        console.get_by_role("link", name=name, exact=True).click()
        expect(console.locator(".prose h2").nth(at)).to_be_in_viewport()


def test_a_table_keeps_its_columns_sorts_all_its_rows_and_is_downloaded(console, admin):
    def page(number):
        late = "## Late\n=1+1\n" if number > 110 else ""
        return Change.create(f"t/{number:03}.md", f"---\nfee: {(number * 7) % 120}\n---\n{late}")

    admin.commit([page(number) for number in range(120)])
    console.goto("/table?path=t/")
    assert all_screens(console, "thead th") == [["Page", "fee", "Late"]] * 3
    for expected in [range(120), range(119, -1, -1)]:
        console.goto(console.get_by_role("link", name="fee").get_attribute("href"))
        assert on_all_screens(console, "tbody td:nth-child(2)") == list(map(str, expected))
    with console.expect_download() as download:
        press(console, "Download as CSV")
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert (len(rows), rows[0], rows[1][1]) == (121, ["path", "fee", "Late"], "119")
    assert ["t/119.md", "113", "'=1+1"] in rows


def test_a_large_folder_lists_its_subfolders_first_and_has_a_way_back(console, admin):
    paths = [f"f/{number:03}.md" for number in range(500)]
    admin.commit([Change.create(path, "") for path in [*paths, "f/zz/a.md"]])
    console.goto("/pages?path=f/")
    names = on_all_screens(console, "td.name a")
    assert names == ["zz/", *[path.removeprefix("f/") for path in paths]]
    follow(console, "Back to the start")
    expect(console).to_have_url(re.compile(r"/pages\?path=f/$"))


def test_an_edit_follows_its_page_and_spares_the_one_that_took_its_path(console, ann):
    made = ann.create("wiki/a.md", "- one").revision
    console.goto("/edit?path=wiki/a.md")
    console.get_by_label("The page's text").fill("- typed")
    ann.move("wiki/a.md", "wiki/b.md", base=made)
    ann.create("wiki/a.md", "another page")
    press(console, "Save")
    says(console, "has moved from wiki/a.md to wiki/b.md")
    press(console, "Save")
    says(console, "wiki/b.md is saved.")
    assert [ann.get(f"wiki/{it}.md").content for it in "ab"] == ["another page", "- typed"]


@pytest.mark.parametrize("path", ["wiki/a.md", "wiki/"])
@pytest.mark.parametrize("change", ["move", "lease"])
def test_a_handover_is_refused_after_a_move_or_a_new_lease(console, daemon, ann, ben, path, change):
    made = ann.create("wiki/a.md", "").revision
    console.goto(f"/preview/assign?path={path}&agent=ben")
    if change == "move":
        ann.move("wiki/a.md", "wiki/b.md", base=made)
    else:
        daemon.cli("--as", "ann", "lease", "acquire", "wiki/a.md", "--ttl", "1h")
    press(console, "Give it to ben")
    expect(console.get_by_role("alert")).to_contain_text("nothing was changed")
    assert [page.owner for page in ann.list("wiki/")] == ["ann"]
