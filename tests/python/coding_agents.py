"""How to run each real coding agent headless, against a scripted model and with nothing else."""

import json
import re
from pathlib import Path

from streaming_model import TASK


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class Agent:
    """`subagent` is the step that starts one. Some agents need more to end it or wait for it."""

    subagent_end = wait_for_subagent = ()

    def transcripts(self, person):
        """Returns the text of the first session's transcript, and then of its subagent's."""
        payloads = person.payloads()
        keys = ["transcript_path", "agent_transcript_path"]
        return [Path(next(it[key] for it in payloads if it.get(key))).read_text() for key in keys]


class ClaudeCode(Agent):
    name = "claude-code"
    subagent = ("Agent", {"description": "Look", "prompt": TASK, "run_in_background": False})

    def prepare(self, home, url):
        """Writes what the agent's user would have chosen before, and returns its variables."""
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            # Tools are deferred with Anthropic's own server, and by default with no other.
            "ENABLE_TOOL_SEARCH": "true",
        }

    def command(self, prompt, resumes):
        return ["claude", "-p", prompt, *(["--continue"] if resumes else [])]


class Codex(Agent):
    name = "codex"
    subagent = ("spawn_agent", {"message": TASK})
    wait_for_subagent = (
        ("wait_agent", lambda request: {"targets": re.findall(r"agent_id\W+([\w-]{36})", request)}),
    )

    def prepare(self, home, url):
        settings = f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
"""
        write(home / ".codex/config.toml", settings)
        return {"SCRIPTED_KEY": "made-up"}

    def command(self, prompt, resumes):
        # A person would trust the hooks in Codex's own screen, which a headless run does not have.
        words = ["codex", "exec", "--dangerously-bypass-hook-trust"]
        return [*words, *(["resume", "--last"] if resumes else []), prompt]


class Gemini(Agent):
    name = "gemini"
    subagent = ("invoke_agent", {"agent_name": "generalist", "prompt": TASK})
    subagent_end = (("complete_task", {"result": {"response": "Nothing new."}}),)

    def prepare(self, home, url):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        write(home / ".gemini/settings.json", json.dumps(settings, indent=2))
        write(home / ".gemini/trustedFolders.json", json.dumps({str(home): "TRUST_FOLDER"}))
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "made-up"}

    def command(self, prompt, resumes):
        return ["gemini", "-p", prompt, *(["--resume", "latest"] if resumes else [])]

    def transcripts(self, person):
        first = person.payloads()[0]
        file = Path(first["transcript_path"])
        return [it.read_text() for it in [file, *file.with_name(first["session_id"]).iterdir()]]


class Opencode(Agent):
    name = "opencode"
    subagent = ("task", {"description": "Look", "prompt": TASK, "subagent_type": "general"})

    def prepare(self, home, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "made-up"},
            "models": {"scripted": {}},
        }
        settings = {"model": "scripted/scripted", "provider": {"scripted": provider}}
        write(home / ".config/opencode/opencode.json", json.dumps(settings, indent=2))
        # Once it has any plugin, opencode waits to download a package that it never needs here.
        lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        write(home / ".config/opencode/package-lock.json", json.dumps(lock))
        (home / ".config/opencode/node_modules").mkdir()
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}

    def command(self, prompt, resumes):
        return ["opencode", "run", *(["--continue"] if resumes else []), prompt]

    def transcripts(self, person):
        names = [source["name"] for source in reversed(person.ask("source", "ls"))]
        exports = [person.run("opencode", "export", name, folder="shop") for name in names]
        return [json.dumps(json.loads(export)) for export in exports]


AGENTS = [ClaudeCode(), Codex(), Gemini(), Opencode()]
