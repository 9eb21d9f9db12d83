"""A real browser for the console's tests."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    found = next(filter(None, map(shutil.which, names)), None)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=found, args=quiet)


@pytest.fixture
def tab(browser, daemon):
    """Any dialog, script error, breach of the policy or request to another host fails the test."""
    trouble = []
    with browser.new_context(base_url=daemon.address, timezone_id="Asia/Tokyo") as context:
        tab = context.new_page()
        tab.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        tab.on("pageerror", trouble.append)
        tab.on("console", lambda said: "Security Policy" in said.text and trouble.append(said.text))
        tab.on("request", lambda it: it.url.startswith(daemon.address) or trouble.append(it.url))
        yield tab
    assert trouble == []


@pytest.fixture
def console(tab, daemon):
    tab.goto(daemon.cli("console")[0]["url"])
    return tab


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def follow(tab, name):
    tab.get_by_role("link", name=name).first.click()


def sign_in(tab, daemon, agent):
    tab.goto(daemon.cli("--as", agent, "console")[0]["url"])


def says(tab, *parts):
    for part in parts:
        expect(tab.get_by_role("main")).to_contain_text(part)


def all_screens(tab, selector):
    """Returns the texts that match on each screen of a list, by pressing Show more."""
    screens = [tab.locator(selector).all_inner_texts()]
    while (more := tab.locator("a[rel=next]")).count():
        tab.goto(more.first.get_attribute("href"))
        screens.append(tab.locator(selector).all_inner_texts())
    return screens


def on_all_screens(tab, selector):
    return [text for screen in all_screens(tab, selector) for text in screen]
