"""The Python client, as `tests/python/test_behaviour.py` drives it: a JSON line in, and one out."""

import json
import sys
from contextlib import ExitStack
from functools import cached_property

from memhold import Change, Memory, Refusal


class Held(ExitStack):
    @cached_property
    def memory(self):
        return Memory()

    def step(self, do, path="", text="", id=None, since=None, **times):
        match do:
            case "get":
                return self.memory.get(path).content
            case "append":
                return self.memory.append(path, text, request_id=id).revision
            case "update":
                return self.memory.update(path, lambda old: (old or "") + text).revision
            case "lease":
                self.lease = self.enter_context(self.memory.lease(path, **times))
                return self.lease.fence
            case "append_leased":
                return self.lease.apply(Change.append(path, text)).revision
            case "lost":
                raise self.lease.lost()
            case "release":
                return self.close()
            case "claim":
                self.claim = self.memory.next_claim(path, **times)
                return self.claim and [self.claim.path, self.claim.work.attempt]
            case "done":
                return self.claim.done_with(Change.append(path, text)).revision
            case "watch":
                self.watch = self.memory.watch(path, since=since)
                return self.watch.revision
            case "next":
                events = [[it.revision, it.path] for it in self.watch.next_commit()]
                return {"events": events, "revision": self.watch.revision}
        raise ValueError(f"there is no step {do}")


held = Held()
for line in sys.stdin:
    try:
        answer = {"value": held.step(**json.loads(line))}
    except Refusal as why:
        answer = {name: getattr(why, name) for name in ["reason", "outcome", "owner", "message"]}
    print(json.dumps(answer), flush=True)
