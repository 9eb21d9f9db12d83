"""Keeps what a real coding agent gave the hooks and wrote as transcripts, for the tests that run
without it. The records keep their form, and lose the agent's own instructions to its model.
"""

import json
import re
import shutil

from coding_agents import write
from rig import ROOT

OWN_TEXT = ("<memhold-", "<hook_context>", "<untrusted_context>\nSaved: ")
MARKS = re.compile(r"\A\s*<[\w -]+>|\A# AGENTS.md instructions|</[\w -]+>\s*\Z")


def without_prose(value):
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    if not isinstance(value, str) or len(value.split()) < 5 or value.startswith(OWN_TEXT):
        return value
    return "(cut)".join([*MARKS.findall(value), "", ""][:2])


def shortened(fields):
    kind = str(fields.get("type"))
    if kind.startswith("api-request") or kind == "world_state":
        return {
            key: {} if key == "payload" else fields[key]
            for key in ["type", "payload"]
            if key in fields
        }
    if not (attached := fields.get("attachment", {}).get("type", "hook")).startswith("hook"):
        return {"type": kind, "attachment": {"type": attached}}
    return {key: [] if key == "tools" else without_prose(value) for key, value in fields.items()}


def keep_fixtures(person):
    folder = ROOT / "tests/coding-agents" / person.agent.name
    shutil.rmtree(folder, ignore_errors=True)
    files = {"payloads": person.payloads()}
    for name, text in zip(["main", "subagent"], person.agent.transcripts(person), strict=True):
        files[name] = [json.loads(line, object_hook=shortened) for line in text.splitlines()]
    for name, records in files.items():
        text = "".join(json.dumps(record) + "\n" for record in records)
        text = text.replace(str(person.home), "/home/ann").replace(str(person.home.parent), "/opt")
        write(folder / f"{name}.jsonl", text)
