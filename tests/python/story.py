"""A short life of a store, which logs every kind of event. All its names and texts are invented."""

import hashlib
import json
import subprocess
import tempfile
from contextlib import suppress

import grpc

from memhold import Change, Check, Memory, Refusal, Turn
from memhold._generated import v1
from postgres import program
from rig import Daemon, wait_until

# Plain words, since they are committed.
ADMIN_TOKEN, ANN_TOKEN = "admin-of-the-fixture", "ann-of-the-fixture"
TURNS = ["user", "assistant", "thinking", "system", "call", "result", "document"]


def sha256(token):
    return hashlib.sha256(token.encode()).hexdigest()


class Story:
    """Plays it in a new data folder, or with `database` in the log `main` there."""

    def __init__(self, folder, database=None):
        self.folder, self.database = folder, database
        (folder / "first").mkdir(mode=0o700, parents=True)
        (folder / "first/admin.token").write_text(ADMIN_TOKEN)
        self.daemon = Daemon(folder / "first", *self.place("first"))
        self.admin, self.ann, self.zoe = (
            Memory(data=folder / "data", act_as=name, session=f"{name}-1")
            for name in ["admin", "ann", "Zoë"]
        )
        chapters = [self.restore, self.retention, self.pages, self.agents, self.leases, self.pool]
        try:
            for chapter in [*chapters, self.proposals, self.repairs, self.restarts]:
                chapter()
        except BaseException:
            self.daemon.kill()
            raise

    def place(self, log):
        return ["--postgres", self.database, "--log", log] if self.database else []

    def cli(self, *words, **options):
        return self.daemon.cli(*map(str, words), **options)

    def lease(self, path, *flags):
        return self.cli("--as", "ann", "--session", "s", "lease", "acquire", path, *flags)[0]

    def call(self, method, **fields):
        request = getattr(v1, f"{method}Request")(**fields).SerializeToString()
        with grpc.insecure_channel(f"127.0.0.1:{self.daemon.port}") as channel:
            send = channel.unary_unary(f"/memhold.v1.AgentService/{method}")
            send(request, metadata=[("authorization", f"Bearer {ADMIN_TOKEN}")])

    def start(self, *flags):
        self.daemon.stop()
        self.daemon = Daemon(self.folder / "data", *self.place("main"), *flags)

    def restore(self):
        self.cli("agent", "add", "ann", "--write", "wiki/", "--write", "work/")
        self.lease("wiki/plan.md", "--ttl", "1h")
        backup, data = self.folder / "first.backup", self.folder / "data"
        self.cli("backup", backup)
        self.cli("restore", backup, "--keep-tokens", "--data", data, *self.place("main"))
        (data / "admin.token").write_text(ADMIN_TOKEN)
        self.start("--retention", "1s")
        if self.database:
            for table in ["batches", "texts", "daemons", "receipts", "logs"]:
                first = "SELECT log FROM memhold.logs WHERE name = 'first'"
                self.sql(f"DELETE FROM memhold.{table} WHERE log = ({first})")

    def sql(self, statement):
        subprocess.run([program("psql"), "-Xqc", statement, self.database], check=True)

    def retention(self):
        ann = self.ann
        ann.add_source("old", [Turn("user", "Long ago")])
        ann.delete("wiki/gone.md", base=ann.create("wiki/gone.md", "gone " * 8000).revision)
        ann.create("wiki/old.md", "One line. " * 40)
        for line in ["Two", "Three"]:
            before = ann.append("wiki/old.md", line).previous_revision
            wait_until(lambda at=before: self.is_erased("wiki/old.md", at))
        self.start()

    def is_erased(self, path, at):
        try:
            return not self.admin.get(path, at=at)
        except Refusal as refusal:
            return refusal.reason == "ERASED"

    def pages(self):
        ann, path = self.ann, "wiki/Straße.md"
        text = "\ufeff---\nname: 街\n---\r\n# Street\r\n\r\n## Facts\r\n[[plan]] [[none]]\r\n"
        first = ann.create(path, text, message="first").revision
        for number in range(18):
            ann.append(path, f"- fact {number}", section="Facts")
        base = ann.edit(path, "fact 17", "the last fact").revision
        ann.replace(path, ann.get(path).content, base=base)
        base = ann.replace(path, "Replaced", base=base).revision
        ann.apply(Change.revert(path, first, base=base))
        base = ann.create("wiki/draft.md", "# Plan\n").revision
        base = ann.move("wiki/draft.md", "wiki/plan.md", base=base).revision
        ann.apply(
            Change.revert("wiki/plan.md", base, base=ann.delete("wiki/plan.md", base=base).revision)
        )
        ann.commit(
            [Change.append("wiki/a.md", "A"), Change.append("wiki/b.md", "B")], message="two"
        )
        self.cli(
            "folder", "set", "strict/", "--require-leases", "--max-page-bytes", 9, "--allow-secrets"
        )
        self.admin.promote("wiki/plan.md", "The first line")
        self.admin.promote("wiki/plan.md", "The plan", message="shorter")
        self.admin.promote("wiki/a.md", "Ann's own", owner_only=True)
        self.admin.promote("wiki/b.md", "Not for long")
        self.admin.demote("wiki/b.md")

    def agents(self):
        admin, levels = self.admin, ["none", "read", "propose", "write", "manage"]
        admin.add_agent("Zoë", grants={f"{level}/": level for level in levels}, token_ttl=1)
        admin.set_grants("Zoë", {"read/": None})
        admin.revoke_tokens("Zoë")
        self.zoe.add_agent("brief", ttl=1)
        wait_until(lambda: admin.agent("brief").retired_to)
        admin.add_agent("leaver")
        admin.retire_agent("leaver", to="ann")
        (invited,) = self.cli("invite", "member", "--write", "shared/")
        with tempfile.TemporaryDirectory() as home:
            self.cli("join", invited["code"], MEMHOLD_PROFILE=f"{home}/profile.json")
        self.cli("invite", "pending")
        self.cli("agent", "adopt", "member", "--by", "ann")
        self.cli("folder", "set", "shared/", "--accept-appends")
        self.call("AddToken", name="ann", token_sha256=sha256(ANN_TOKEN), revoke_others=True)
        lapsing = {"name": "ann", "token_sha256": sha256("lapsing"), "token_ttl": {"seconds": 1}}
        self.call("AddToken", **lapsing)
        self.call("RenewToken", **lapsing)
        (
            admin.assign("team/", "ann"),
            admin.assign("team/a.md", "Zoë"),
            admin.assign("none.md", "ann"),
        )
        admin.unassign("team/a.md"), admin.unassign("none.md")

    def leases(self):
        ann, admin = self.ann, self.admin
        with ann.lease("wiki/a.md", max_hold=60):
            ann.append("wiki/a.md", "Under a lease")
            self.refused(admin.append, "wiki/a.md", "Not the owner", times=3)
            self.refused(Memory(data=self.daemon.data, act_as="ann").append, "wiki/a.md", "Held")
        self.lease("wiki/broken.md"), admin.break_lease("wiki/broken.md", message="stuck")
        self.lease("wiki/handed.md"), admin.assign("wiki/handed.md", "Zoë")
        base, fence = ann.get("wiki/b.md").revision, self.lease("wiki/b.md")["fence"]
        self.cli("--as", "ann", "mv", "wiki/b.md", "wiki/c.md", "--base", base, "--fence", fence)
        self.lease("wiki/lapsed.md", "--ttl", "1s"), self.lease("wiki/long.md", "--max-hold", "1s")
        wait_until(lambda: not list(admin.leases()))
        self.refused(lambda: ann.replace("wiki/c.md", "Stale", base=base))
        self.refused(admin.add_agent, "ann")
        self.cli("folder", "set", "team/", "--max-page-bytes", 2)
        self.refused(ann.create, "team/large.md", "Too large")

    def refused(self, call, *arguments, times=1):
        for _ in range(times):
            with suppress(Refusal):
                raise AssertionError(f"not refused: {call(*arguments)}")

    def pool(self):
        self.admin.offer(["work/fails.md"], max_attempts=2)
        for _ in range(2):
            with self.ann.next_claim("work/") as claim:
                claim.give_back("no luck")
        self.admin.offer(["work/done.md", "work/withdrawn.md", "work/waits.md"])
        self.admin.offer(["work/waits.md"])
        with self.ann.next_claim("work/") as claim:
            claim.done_with(Change.create(claim.path, "Done"))
        self.admin.withdraw(["work/withdrawn.md"])

    def proposals(self):
        ann, zoe, admin = self.ann, self.zoe, self.admin
        turns = [
            Turn(kind, f"Words of the {kind}", tool="t", call="1", time="noon") for kind in TURNS
        ]
        turns[5] = Turn("result", "Words of the result. Words of the user", tool="t", call="1")
        zoe.add_source("talk", turns[:3], session="Zoë-1")
        talk = zoe.add_source("talk", turns).id
        zoe.share_source(talk, readers=["ann"], public=True)
        ann.append("wiki/a.md", "Words of the user", cite=talk)
        base = {name: ann.create(f"wiki/{name}.md", name).revision for name in ["m", "d", "k", "s"]}
        changes = [
            {"kind": "create", "path": "wiki/new.md", "content": "New"},
            {"kind": "move", "path": "wiki/m.md", "to": "wiki/n.md", "base": base["m"]},
            {"kind": "delete", "path": "wiki/d.md", "base": base["d"]},
            {"kind": "replace", "path": "wiki/k.md", "content": "k", "base": base["k"]},
            {"kind": "promote", "path": "wiki/c.md", "line": "A proposed line"},
            {"kind": "demote", "path": "wiki/plan.md"},
        ]
        for _ in range(2):
            self.cli("--as", "Zoë", "propose", "-m", "Every step", stdin=json.dumps(changes))

        def propose(text, **options):
            return zoe.propose([Change.append("wiki/a.md", text)], reason=text, **options).id

        checks = [
            Check(name="one", passed=True, output="1"),
            Check(name="two", passed=False, output=""),
        ]
        quotes = [(talk, it.text) for it in turns if it.kind != "system"]
        ann.accept(propose("Accepted", evidence=quotes, checks=checks))
        ann.reject(propose("Rejected"), message="no")
        zoe.reject(propose("Withdrawn"))
        self.cli("proposal", "purge", propose("Purged"))
        stale = zoe.propose([Change.replace("wiki/s.md", "theirs", base=base["s"])], reason="Stale")
        ann.replace("wiki/s.md", "ours", base=base["s"])
        self.refused(admin.accept, stale.id)
        edits = [
            Change.edit("wiki/s.md", "ours", "Ours"),
            Change.append("wiki/s.md", "B", section="A"),
        ]
        ann.accept(zoe.propose(edits, reason="As asked").id)
        pages = [Change.create(f"dreamed/{name}.md", name) for name in ["taken", "left"]]
        dreamed = zoe.propose(pages, reason="In part", leave_unclaimed=True)
        self.admin.accept(dreamed.id, only=["dreamed/taken.md"])
        self.refused(lambda: zoe.append("wiki/plan.md", "Kept", or_propose=True))

    def repairs(self):
        ann = self.ann
        ann.with_session("misled").append("wiki/plan.md", "Wrong")
        self.cli("undo", "--of-session", "misled", "--apply")
        (
            ann.update("wiki/leak.md", lambda _: "A leak"),
            ann.update("wiki/leak.md", lambda _: "Clean"),
        )
        ann.delete("wiki/void.md", base=ann.create("wiki/void.md", "A leak").revision)
        self.cli("purge", "wiki/leak.md"), self.cli("purge", "wiki/void.md")
        self.cli("source", "purge", ann.add_source("leak", [Turn("user", "A leak")]).id)

    def restarts(self):
        # A clean stop logs the count of repeated refusals.
        self.start()
        if not self.database:
            self.daemon.kill()
            with max((self.daemon.data / "log").glob("*.seg")).open("ab") as segment:
                segment.write(b"An unfinished write")
            self.daemon.start()
        fence = self.lease("wiki/plan.md", "--ttl", "24h")["fence"]
        self.start()
        self.cli("--as", "ann", "lease", "renew", "wiki/plan.md", "--fence", fence)
        for read in ["get wiki/plan.md", "search plan", "grep Plan", "brief", "table wiki/"]:
            self.cli("--as", "ann", "--session", read.split()[0], *read.split())
