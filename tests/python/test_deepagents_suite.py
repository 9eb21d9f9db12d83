"""LangChain's standard tests for deepagents' sandboxes, on the back end, which has no shell.

Many of them use a shell only to make a folder or to look at a file, which `Shell` does on pages.
"""

import shlex

import pytest

pytest.importorskip("deepagents", reason="deepagents needs Python 3.11")

from deepagents.backends.protocol import ExecuteResponse
from langchain_tests.integration_tests.sandboxes import SandboxIntegrationTests

from memhold import Memory
from memhold.deepagents import MemholdBackend
from rig import Daemon

pytestmark = pytest.mark.filterwarnings("ignore:Class-scoped fixtures")
# These still run, and must still fail, so that the list in docs/frameworks.md stays true.
CANNOT_APPLY = {
    "it needs a real shell, or empty folders": """
        execute_large_stdout_payload aexecute_large_stdout_payload download_error_permission_denied
        ls_lists_nested_directories ls_large_directory glob_with_directories""",
    "its file does not fit in a page": """
        read_binary_file_1_mib_returns_error aread_binary_file_1_mib_returns_error
        upload_large_file_reports_expected_size aupload_adownload_large_file_roundtrip
        awrite_aread_large_text_payload adownload_large_text_payload_roundtrip""",
    "it wants relative paths from glob, and the protocol wants absolute ones": """
        glob glob_basic_pattern glob_hidden_files_explicitly glob_with_character_class
        glob_with_question_mark""",
    "it wants a write never to replace, and the protocol says that it does": """
        write_existing_file_fails""",
    "it wants a sandbox's wording or line ends, and deepagents' helpers give others": """
        edit_multiple_occurrences_without_replace_all aread_large_text_payload_paginated_roundtrip
        write_read_download_large_text_with_escaped_content
        awrite_aread_adownload_large_text_with_escaped_content""",
}


class Shell(MemholdBackend):
    def __init__(self, memory):
        super().__init__(memory, folder="files/")
        self.memory = memory

    def execute(self, command):
        output = ""
        for part in command.split(" && "):
            match shlex.split(part):
                case ["mkdir", "-p", *_] | ["rm", "-rf", _]:
                    pass  # A folder exists by its pages, and each test has a new one.
                case ["cat", path]:
                    output = self.memory.get(f"files{path}").content
                case ["wc", "-l", path]:
                    output = str(self.memory.get(f"files{path}").content.count("\n"))
                case ["[", "-f", path, "]"]:
                    self.memory.get(f"files{path}")
                    return ExecuteResponse("exists", 0)
                case _:
                    raise NotImplementedError(command)
        return ExecuteResponse(output, 0)


class TestBackend(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        daemon = Daemon(tmp_path_factory.mktemp("suite") / "data")
        yield Shell(Memory(data=daemon.data))
        daemon.kill()

    @pytest.fixture(autouse=True)
    def expect_failure(self, request):
        for reason, names in CANNOT_APPLY.items():
            if request.node.name.removeprefix("test_") in names.split():
                request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
