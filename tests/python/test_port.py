"""What else the daemon's port serves: the console's guards, the probes, and TLS."""

import datetime
import json
import re
import ssl
import subprocess

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from memhold import Invalid, Memory, NotOwner, Unauthenticated, Unavailable
from rig import BINARY, Child


def test_a_link_works_once_and_a_form_needs_its_secret_origin_and_host(daemon, admin, ann, ben):
    link = daemon.cli("console")[0]["url"]
    with httpx2.Client(base_url=daemon.address) as web:
        assert web.get("/").status_code == 401
        code_as_cookie = {"cookie": f"memhold-{daemon.port}={link.rpartition('=')[2]}"}
        assert web.get("/", headers=code_as_cookie).status_code == 401
        assert "HttpOnly; SameSite=Lax" in web.get(link).headers["set-cookie"]
        assert httpx2.get(link).status_code == 401
        home = web.get("/")
        assert "default-src 'none'" in home.headers["content-security-policy"]
        assert "unsafe" not in home.headers["content-security-policy"]
        assert web.get("/", headers={"host": "other.example"}).status_code == 403

        ann.create("wiki/a.md", "")
        secret = re.search(r'name="secret" value="(\w+)"', home.text)[1]
        form = {"path": "wiki/a.md", "owner": "ann", "agent": "ben", "back": "//other.example"}
        for given, headers in [
            ({}, {}),
            ({"secret": "0" * 64}, {}),
            ({"secret": secret}, {"origin": "http://127.0.0.1:1"}),
            ({"secret": secret}, {"origin": "null"}),
            ({"secret": secret}, {"sec-fetch-site": "same-site"}),
        ]:
            assert web.post("/assign", data=form | given, headers=headers).status_code == 403
        assert web.get("/assign", params=form | {"secret": secret}).status_code == 405
        assert admin.get("wiki/a.md").owner == "ann"
        done = web.post(
            "/assign", data=form | {"secret": secret}, headers={"origin": daemon.address}
        )
        assert (done.headers["location"], admin.get("wiki/a.md").owner) == ("/", "ben")

        cookies = dict(web.cookies)
        web.post("/sign-out", data={"secret": secret})
        assert httpx2.get(daemon.address, cookies=cookies).status_code == 401


def metrics(daemon):
    lines = httpx2.get(f"{daemon.address}/metrics").text.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("memhold_"): float(value) for name, value in pairs}


def test_metrics_count_what_happened_and_name_no_page_or_agent(daemon, admin, ann, ben):
    assert [
        httpx2.get(daemon.address + probe).status_code for probe in ["/healthz", "/readyz"]
    ] == [200, 200]
    for name in "abc":
        ann.create(f"wiki/{name}.md", "text")
    first = ann.get("wiki/a.md").revision
    ann.delete("wiki/b.md", base=ann.get("wiki/b.md").revision)
    deleted = ann.delete("wiki/a.md", base=first).revision
    daemon.cli("--as", "ann", "revert", "wiki/a.md", "--to", str(first), "--base", str(deleted))
    for _ in range(3):
        with pytest.raises(NotOwner):
            ben.append("wiki/a.md", "x")
    with pytest.raises(Unauthenticated):
        Memory(token="wrong").status()
    with ann.lease("wiki/a.md"):
        now = metrics(daemon)
    expected = {
        'events_total{kind="create"}': 3,
        'refusals_total{reason="NOT_OWNER"}': 3,
        'refusals_total{reason="UNAUTHENTICATED"}': 1,
        'refusals_total{reason="BUSY"}': 0,
        "pages": 2,
        "leases": 1,
        "agents": 3,
    }
    assert {name: now[name] for name in expected} == expected
    assert now["log_append_seconds_count"] > 0 and now["disk_free_bytes"] > 0
    assert not [name for name in now if re.search(r"wiki|\bann\b", name)]
    daemon.restart()
    assert metrics(daemon)["pages"] == 2


def certify(folder, name):
    """Writes a self-signed certificate for localhost, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("memory.example")])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    # As Windows would save it.
    (folder / f"{name}.crt").write_bytes(
        b"\xef\xbb\xbf" + certificate.public_bytes(pem).replace(b"\n", b"\r\n")
    )
    return str(folder / f"{name}.crt"), str(folder / f"{name}.key")


def test_tls_in_every_client_and_a_renewal_without_a_restart(tmp_path):
    (own, key), (other, other_key) = certify(tmp_path, "own"), certify(tmp_path, "other")
    serve = [
        BINARY,
        "serve",
        "--json",
        "--listen",
        "127.0.0.1:0",
        "--until-stdin-closes",
        "--tls-cert",
        own,
    ]
    mismatched = subprocess.run([*serve, "--tls-key", other_key], capture_output=True, text=True)
    assert "not the certificate's key" in mismatched.stderr

    with Child([*serve, "--tls-key", key], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        by_address = json.loads(daemon.stdout.readline())["address"]
        url = by_address.replace("127.0.0.1", "localhost")
        token = Memory().add_agent("ann")
        (tmp_path / "token").write_text(token)

        def cli(address, ca_file):
            flags = ["--addr", address, "--ca-file", ca_file, "--token-file", tmp_path / "token"]
            command = [BINARY, *flags, "--retry-for", "0", "append", "agents/ann/a.md", "rust"]
            return subprocess.run(command, capture_output=True, text=True)

        assert cli(url, own).returncode == 0
        Memory(url, ca_file=own, token=token).append("agents/ann/a.md", "python")
        plain = url.replace("https", "http")
        for address, ca_file, cause in [
            (url, other, "--ca-file"),
            (by_address, own, "not valid for"),
            (plain, own, ""),
        ]:
            refused = cli(address, ca_file)
            assert refused.returncode == 3 and cause in refused.stderr, refused.stderr
            with pytest.raises(Unavailable):
                Memory(address, ca_file=ca_file, token=token, retry_for=0).status()
        assert "no certificate" in cli(url, key).stderr
        with pytest.raises(Invalid, match="no certificate"):
            Memory(url, ca_file=key)
        assert Memory().get("agents/ann/a.md").content == "rust\npython"

        trust = ssl.create_default_context(cadata=(tmp_path / "own.crt").read_text("utf-8-sig"))
        with httpx2.Client(base_url=url, verify=trust) as web:
            assert "; Secure" in web.post("/sign-in", data={"token": token}).headers["set-cookie"]
            hosts = ["memory.example", "other.example"]
            assert [web.get("/sign-in", headers={"host": it}).status_code for it in hosts] == [
                401,
                403,
            ]

        for ending in ["crt", "key"]:
            (tmp_path / f"own.{ending}").write_bytes((tmp_path / f"other.{ending}").read_bytes())
        assert cli(url, other).returncode == 0
