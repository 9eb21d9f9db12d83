"""What the package promises, and that its parts agree."""

import dataclasses
import inspect
import re
import subprocess
import sys

import memhold
from memhold import _wire
from memhold._generated import v1
from rig import ROOT


def public(cls):
    return {name for name in dir(cls) if not name.startswith("_")}


def test_the_blocking_classes_have_all_that_the_asyncio_ones_have():
    for name in ("Memory", "LeaseGuard", "Claim", "Watch", "Follow"):
        blocking, asyncio = getattr(memhold, name), getattr(memhold, f"Async{name}")
        assert public(blocking) == public(asyncio)
    assert "section" in inspect.signature(memhold.Memory().append).parameters
    assert memhold.Memory.append.__doc__ == memhold.AsyncMemory.append.__doc__


def test_every_public_name_is_listed_and_every_record_is_frozen():
    adapters = {"anthropic", "deepagents", "langgraph", "pydantic_ai", "tools"}
    assert public(memhold) - adapters == set(memhold.__all__)
    records = filter(dataclasses.is_dataclass, vars(memhold).values())
    assert {record.__dataclass_params__.frozen for record in records} == {True}


def test_each_of_the_daemons_reasons_has_a_class():
    reasons = re.findall(r'= "([A-Z_]+)",', (ROOT / "daemon/model/src/refusal.rs").read_text())
    classes = [memhold.Refusal, *memhold.Refusal.__subclasses__()]
    assert {each.reason for each in classes if each.__name__ in memhold.__all__} == set(reasons)


def test_a_request_type_names_one_call_of_the_current_protocol():
    protos = "".join(file.read_text() for file in (ROOT / "proto/memhold/v1").glob("*.proto"))
    assert sorted(_wire.METHODS) == sorted(re.findall(r"rpc \w+\((?:stream )?(\w+)\)", protos))
    assert set(v1.DESCRIPTOR.message_types_by_name) == set(re.findall(r"\nmessage (\w+)", protos))


def test_the_package_has_the_workspaces_version():
    cargo, python = (
        re.search(r'\nversion = "(.+)"', (ROOT / file).read_text())[1]
        for file in ("Cargo.toml", "client/python/pyproject.toml")
    )
    assert python == cargo


def test_an_adapter_without_its_extra_says_what_to_install():
    script = """
import importlib, sys
sys.modules.update(anthropic=None, deepagents=None, langgraph=None, pydantic_ai=None)
import memhold.tools
for name in ("anthropic", "deepagents", "langgraph", "pydantic_ai"):
    try:
        importlib.import_module(f"memhold.{name}")
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    for extra in ("anthropic", "deepagents", "langgraph", "pydantic-ai"):
        assert f"memhold[{extra}]" in printed
