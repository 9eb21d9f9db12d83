import json

import pytest

import memhold
from memhold import Exists, Invalid, Memory, OutcomeUnknown, Refusal, Unauthenticated
from proxy import Proxy
from rig import Daemon, wait_until


@pytest.fixture
def profile(admin, monkeypatch, tmp_path):
    monkeypatch.delenv("MEMHOLD_DATA")
    monkeypatch.setenv("MEMHOLD_PROFILE", str(file := tmp_path / "config/memhold/profile.json"))
    return file


def test_a_wrapped_code_from_the_command_line_gives_a_profile_for_both(profile, tmp_path):
    daemon = Daemon(tmp_path / "tls", "--tls-auto")
    try:
        code = daemon.cli("invite", "Zoë")[0]["code"]
        member = memhold.join(f'"{code[:50]}\r\n> {code[50:]}".')
        assert member.status().agent.name == Memory().status().agent.name == "Zoë"
        assert list(profile.parent.iterdir()) == [profile]
        modes = [it.stat().st_mode & 0o777 for it in (profile, *profile.parents[:2])]
        assert modes == [0o600, 0o700, 0o700]
        (status,) = daemon.cli("status", MEMHOLD_DATA="", MEMHOLD_PROFILE=str(profile))
        assert "Zoë" in json.dumps(status, ensure_ascii=False)

        # An upload runs the program with the profile's authority and token.
        (notes := tmp_path / "notes.txt").write_text("Words")
        assert member.add_source_files(notes)[0].source.uploader == "Zoë"
    finally:
        daemon.kill()


def test_a_profile_is_replaced_only_on_request_and_by_one_that_works(admin, profile, monkeypatch):
    spent, code = admin.invite("ann"), admin.invite("ben")
    memhold.join(spent)
    with pytest.raises(Exists, match="as ann"):
        memhold.join(code)
    with pytest.raises(Unauthenticated):
        memhold.join(spent, replace=True)
    assert Memory().status().agent.name == "ann"
    monkeypatch.setenv("MEMHOLD_TOKEN", admin.add_agent("other"))
    with pytest.warns(RuntimeWarning, match="MEMHOLD_TOKEN is set"):
        assert memhold.join(code, replace=True).status().agent.name == "ben"


def test_a_code_is_not_spent_if_it_is_damaged_or_cannot_be_saved(admin, profile):
    code = admin.invite("ann")
    for damaged in ["", "a.b.c", code[:-1], code.replace("memhold_", "memhold_0")]:
        with pytest.raises(Invalid, match="not an invitation's code"):
            memhold.join(damaged)
    profile.parents[1].write_text("A file is in the way")
    with pytest.raises(Refusal, match="cannot write"):
        memhold.join(code)
    profile.parents[1].unlink()
    assert memhold.join(code).status().agent.name == "ann"


class LosesTheJoin(Proxy):
    """Loses every reply from the moment when ann has joined, until it is cut."""

    admin = None

    @property
    def loses_replies(self):
        return self.admin and self.admin.agent("ann").tokens

    @loses_replies.setter
    def loses_replies(self, _):
        self.admin = None


def test_a_join_whose_reply_is_lost_finds_that_it_worked(daemon, admin, profile, threads):
    with LosesTheJoin(daemon) as proxy:
        code, proxy.admin = admin.invite("ann", addresses=[proxy.address]), admin
        joining = threads.submit(memhold.join, code)
        wait_until(lambda: admin.agent("ann").tokens)
        proxy.cut()
        assert joining.result().status().agent.tokens == 1


@pytest.mark.parametrize("again", ["python", "command line"])
def test_a_join_that_gave_up_can_be_repeated(daemon, admin, profile, threads, again):
    with LosesTheJoin(daemon) as proxy:
        code, proxy.admin = admin.invite("ann", addresses=[proxy.address]), admin

        def join():
            with memhold.deadline(2):
                memhold.join(code)

        with pytest.raises(OutcomeUnknown, match="join again"):
            threads.submit(join).result()
        assert admin.agent("ann").tokens == 1 and not profile.exists()
        proxy.cut()
        if again == "python":
            memhold.join(code)
        else:
            daemon.cli("join", code, MEMHOLD_PROFILE=str(profile))
        assert Memory().status().agent.tokens == 1
