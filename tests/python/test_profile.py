"""After `memhold join`, a Python program needs no setting."""

import os
from unittest.mock import patch

import pytest

from memhold import Invalid, Memory
from rig import Daemon


def test_a_member_reaches_a_daemon_that_made_its_own_certificate(tmp_path):
    daemon = Daemon(tmp_path / "data", "--tls-auto")
    try:
        home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": ""}
        daemon.cli("join", daemon.cli("invite", "ann")[0]["code"], **home)
        profile = tmp_path / ".config/memhold/profile.json"
        bob = daemon.add_agent("bob")
        with patch.dict(os.environ, home, clear=True):
            assert "https://" in repr(Memory())
            assert Memory().status().agent.name == "ann"
            assert Memory(data=daemon.data).status().agent.name == "admin"
            assert Memory(token=bob).status().agent.name == "bob"

            profile.write_bytes(b"\xef\xbb\xbf" + profile.read_bytes().replace(b"\n", b"\r\n"))
            assert Memory().status().agent.member
            profile.write_text("[]")
            with pytest.raises(Invalid, match="is unreadable"):
                Memory()
    finally:
        daemon.kill()


def test_a_code_from_python_carries_all_that_join_needs_and_no_key(tmp_path):
    daemon = Daemon(tmp_path / "data", "--tls-auto")
    try:
        both = tmp_path / "both.pem"
        tls = tmp_path / "data/tls"
        both.write_text((tls / "authority.key").read_text() + (tls / "authority.pem").read_text())
        address = daemon.cli("status")[0]["address"]
        for name, settings in {"ann": {}, "Zoë": {"ca_file": both}}.items():
            admin = Memory(data=daemon.data, **settings)
            code = admin.invite(name, grants={"team/": "write"}, ttl=60, addresses=[address])
            profile = tmp_path / f"{name}.json"
            assert daemon.cli("join", code, MEMHOLD_PROFILE=str(profile))[0]["name"] == name
            assert "PRIVATE" not in profile.read_text()
            with patch.dict(os.environ, MEMHOLD_PROFILE=str(profile), clear=True):
                Memory().create(f"team/{name}.md", "")
    finally:
        daemon.kill()
