"""Every link and form that the console shows can be followed, however the console is reached."""

import http.client
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from memhold import Change, Memory, Refusal, Turn
from rig import Daemon

CRAWL = Path(__file__).with_name("crawl.js").read_text()


def fill(daemon):
    """Makes a little of everything, some of it gone or out of reach."""
    admin = Memory(data=daemon.data, session="set-up")

    def agent(name, **grants):
        grants = {"vault/": "none"} | {f"{folder}/": it for folder, it in grants.items()}
        return Memory(data=daemon.data, token=admin.add_agent(name, grants=grants), session=name)

    ann, ben = agent("ann", wiki="write", work="write"), agent("ben", wiki="write")
    agent("warden", wiki="manage")
    ann.create("wiki/db.md", "# Port\n- The port is 5432, see [[plan#Top]] and [[secret]]\n")
    ann.append("wiki/db.md", "- more")
    made = ann.create("wiki/old.md", "# Top\n").revision
    ann.move("wiki/old.md", "wiki/plan.md", base=made)
    ann.delete("wiki/old.md", base=ann.create("wiki/old.md", "again").revision)
    admin.create("vault/secret.md", "hidden")
    for there, to in [("wiki/out.md", "vault/out.md"), ("vault/in.md", "wiki/in.md")]:
        admin.move(there, to, base=admin.create(there, "port").revision)
    ann.delete("wiki/purged.md", base=ann.create("wiki/purged.md", "oops").revision)
    ann.replace("wiki/mended.md", "fine", base=ann.create("wiki/mended.md", "oops").revision)
    for path in ["wiki/purged.md", "wiki/mended.md"]:
        admin.purge(path)
    turns = [Turn(kind="user", text="the port is 6543 now")]
    source, gone = (ben.add_source(name, turns, session="ben") for name in ["chat", "gone"])
    evidence = [(it.id, "the port is 6543 now") for it in [source, gone]]
    ben.propose([Change.edit("wiki/db.md", "5432", "6543")], reason="moved", evidence=evidence)
    admin.purge_source(gone.id)
    ben.propose([Change.create("wiki/new.md", "new")], reason="new")
    admin.reject(ben.propose([Change.append("wiki/plan.md", "no")], reason="no").id)
    admin.propose([Change.append(it, "x") for it in ["wiki/db.md", "vault/secret.md"]], reason="2")
    for path in ["wiki/db.md", "vault/never.md", "nowhere/never.md"]:
        with suppress(Refusal):
            ben.append(path, "x")
    admin.offer(["work/a.md", "work/b.md", "work/c.md"], max_attempts=1)
    ann.next_claim("work/").give_back("no luck")
    daemon.cli("--as", "ann", "pool", "claim", "work/", "--ttl", "1h")
    daemon.cli("--as", "ann", "lease", "acquire", "wiki/unwritten.md", "--ttl", "1h")
    admin.search("port")


@contextmanager
def reverse_proxy(port):
    """Passes requests on under another host, as nginx does unless it is told otherwise."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: it for name, it in self.headers.items() if name.lower() != "host"}
            upstream = http.client.HTTPConnection("127.0.0.1", port)
            upstream.request(self.command, self.path, body, headers | {"x-forwarded-proto": "http"})
            reply = upstream.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(reply.read())
            upstream.close()

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}"
        server.shutdown()


@pytest.fixture(params=["directly", "tls", "proxy", "follower"])
def site(request, tmp_path):
    """A daemon, and the URL at which the browser reaches its console."""
    if request.param == "follower":
        leader, follower, _ = request.getfixturevalue("daemons")
        yield leader, follower.address
    elif request.param == "tls":
        daemon = Daemon(tmp_path / "data", "--tls-auto")
        assert daemon.address.startswith("https://")
        yield daemon, daemon.address
        daemon.kill()
    elif request.param == "proxy":
        daemon = request.getfixturevalue("daemon")
        with reverse_proxy(daemon.port) as url:
            yield daemon, url
    else:
        daemon = request.getfixturevalue("daemon")
        yield daemon, daemon.address


def crawl(browser, daemon, url, agent):
    with browser.new_context(ignore_https_errors=True) as context:
        link = urlsplit(daemon.cli("--as", agent, "console")[0]["url"])
        tab = context.new_page()
        tab.goto(f"{url}{link.path}?{link.query}")
        # This view does not refresh itself, so the crawl has the daemon to itself.
        tab.goto(f"{url}/pages")
        return tab.evaluate(CRAWL)


def test_no_link_or_form_ends_in_a_refusal(browser, site):
    daemon, url = site
    fill(daemon)
    found = {agent: crawl(browser, daemon, url, agent) for agent in ["ann", "warden", "admin"]}
    assert {agent: it["failed"] for agent, it in found.items()} == {it: [] for it in found}
    assert {"/session", "/agent", "/work", "/deleted", "/proposal"} <= set(found["ann"]["views"])
    assert {"/timeline", "/readers", "/refusals", "/undo"} <= set(found["warden"]["views"])
    forms = (
        "assign break decide decide-several edit invite retire revert revoke take-back undo work"
    )
    assert {form for it in found.values() for form in it["forms"]} == {
        f"/{form}" for form in [*forms.split(), "work"]
    }
