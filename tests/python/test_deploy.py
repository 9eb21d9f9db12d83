"""The files in deploy/ against the real daemon. tests/deploy checks them with their own tools."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import deployed
from deployed import Local, documents, fetch
from rig import BINARY, ROOT, wait_until

RULES = [rule for group in documents("alerts.yaml")[0]["groups"] for rule in group["rules"]]
SELECTOR = re.compile(r"\b(memhold_\w+)(?:\{(.*?)\})?")
MATCHER = re.compile(r'(\w+)(=~|!~|!=|=)"(.*?)"')


def selectors(text):
    """Each metric that a text names, with each `(label, value)` that it asks for."""
    for name, matchers in SELECTOR.findall(text):
        pairs = [
            (label, word)
            for label, operator, value in MATCHER.findall(matchers)
            for word in (value.split("|") if "~" in operator else [value])
            # Prometheus adds these.
            if label not in ("job", "instance", "log")
        ]
        # That label's value is an address.
        yield name, [(label, None if label == "daemon" else word) for label, word in pairs]


@pytest.mark.parametrize("file", ["alerts.yaml", "alerts.test.yaml"])
def test_the_alerts_use_only_series_that_a_fresh_daemon_has(file, daemon, daemons):
    def series(daemon):
        served = {}
        samples = re.sub(r"^#.*", "", fetch(f"{daemon.address}/metrics"), flags=re.MULTILINE)
        for name, pairs in selectors(samples):
            served.setdefault(name, set()).update(pairs)
        return served

    wait_until(lambda: "memhold_follower_lag_revisions" in series(daemons[0]))
    served = series(daemons[0])
    # The rules tell the two kinds of log apart by the first of these.
    only_there = {"memhold_postgres_up", "memhold_follower_lag_revisions"}
    assert served.keys() ^ series(daemon).keys() == only_there
    assert "\nmemhold_leader 1\n" in fetch(f"{daemon.address}/metrics")
    used = list(selectors((deployed.DEPLOY / file).read_text()))
    assert any(pairs for _, pairs in used)
    for name, pairs in used:
        assert name in served
        assert set(pairs) <= served[name], name


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_has_a_unit_test_and_leads_to_a_page(rule):
    tests = documents("alerts.test.yaml")[0]["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    fires = {bool(case["exp_alerts"]) for case in cases if case["alertname"] == rule["alert"]}
    assert fires == {False, True}

    page, _, anchor = rule["annotations"]["runbook"].partition("#")
    headings = re.findall(r"^#+ (.*)", (ROOT / page).read_text(), re.MULTILINE)
    assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_docs_name_every_alert_and_no_other():
    def named(page):
        return set(re.findall(r"`(Memhold[A-Z]\w+)`", (ROOT / page).read_text()))

    assert named("docs/runbook.md") <= named("docs/deploy.md") == {it["alert"] for it in RULES}


@pytest.mark.parametrize("read", deployed.LAUNCHES)
def test_the_daemon_takes_the_settings(read, tmp_path):
    launch = read()
    with Local(launch, tmp_path) as local:
        greeting = local.greeting()
        assert greeting["address"].startswith("https:" if launch.authority else "http:")
        # The runbook restores beside the data folder, and that must be on the volume too.
        assert Path(greeting["data"]).parent == local.volume
        assert fetch(f"{greeting['address']}/readyz", launch.authority) == "ready\n"
        assert local.stop() == 0


def test_every_variable_is_one_that_the_daemon_reads():
    """It refuses an unknown key, but would overlook a misspelt variable."""
    usage = subprocess.check_output([BINARY, "serve", "--help"], text=True)
    known = {"PGPASSWORD", *re.findall(r"\[env:\s+(\w+)", usage)}
    launches = [launch for read in deployed.THREES for launch in read("127.0.0.1:1")]
    for launch in [deployed.compose(), deployed.kubernetes(), *launches]:
        assert launch.variables.keys() <= known


@pytest.mark.parametrize("read", deployed.THREES)
def test_three_daemons_share_a_log_and_the_operators_token_outlasts_their_folders(read, tmp_path):
    def run(daemon, *words):
        """As `exec` in its container would."""
        return json.loads(subprocess.check_output([BINARY, *words, "--json"], env=daemon.variables))

    with deployed.three(read, tmp_path) as daemons:
        assert len(daemons) == 3
        for n, daemon in enumerate(daemons):
            assert daemon.variables["MEMHOLD_TOKEN"] == deployed.ADMIN_TOKEN
            run(daemon, "append", "a.md", f"- {n}", "--retry-for", "30s")
        for daemon in daemons:
            assert daemon.stop() == 0
            shutil.rmtree(daemon.variables["MEMHOLD_DATA"])
        daemons[0].start()
        daemons[0].greeting()
        assert run(daemons[0], "get", "a.md")["content"] == "- 0\n- 1\n- 2"
        assert run(daemons[0], *deployed.health_check()[1:])["log"] == "main"


def test_three_pods_have_the_probes_and_the_confinement_of_one():
    one, three = deployed.pod(), deployed.pod("kubernetes-three.yaml")
    assert three["securityContext"].items() <= one["securityContext"].items()
    for key in ["ports", "livenessProbe", "readinessProbe", "securityContext"]:
        assert three["containers"][0][key] == one["containers"][0][key]


def test_the_probes_are_answered(tmp_path):
    launch, [container] = deployed.kubernetes(), deployed.pod()["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    with Local(launch, tmp_path) as local:
        address = local.greeting()["address"].partition(":")[2]
        for kind, answer in [("liveness", "ok\n"), ("readiness", "ready\n")]:
            probe = container[f"{kind}Probe"]["httpGet"]
            assert launch.variables["MEMHOLD_LISTEN"] == f"0.0.0.0:{ports[probe['port']]}"
            url = f"{probe['scheme'].lower()}:{address}{probe['path']}"
            assert fetch(url, launch.authority) == answer


@pytest.mark.parametrize("read", [deployed.compose, deployed.kubernetes])
def test_the_images_health_check_tells_up_from_down(read, tmp_path):
    def check():
        command = [BINARY, *deployed.health_check()[1:]]
        return subprocess.run(command, env=local.variables | {"MEMHOLD_RETRY_FOR": "1s"}).returncode

    with Local(read(), tmp_path) as local:
        local.greeting()
        assert check() == 0
    assert check() != 0


def test_the_build_context_has_what_the_build_reads():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    kept = [ROOT / line[1:] for line in lines if line.startswith("!")]
    assert all(path.exists() for path in kept)

    manifest = (ROOT / "Cargo.toml").read_text()
    needed = [ROOT / path for path in re.findall(r'\b(?:path|readme) = "(.*?)"', manifest)]
    needed += [ROOT / name for name in ["Cargo.toml", "Cargo.lock"]]
    for source in [source for folder in kept for source in folder.glob("**/*.rs")]:
        included = re.findall(r'include_(?:str|bytes)!\((?:concat!\()?"(.*?)"', source.read_text())
        needed += [(source.parent / path).resolve() for path in included]
    assert [path for path in needed if not any(map(path.is_relative_to, kept))] == []
