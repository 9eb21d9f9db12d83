"""The call that uploads files as sources, which is part of `AsyncMemory`.

The readers of the transcripts' formats are in the `memhold` program, so this runs `source add` as
the client's agent. The token goes in the environment, where other users cannot read it.
"""

import dataclasses
import json
import math
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.json_format import ParseDict

from memhold import _binary, _invitation, _wire
from memhold._client import Client
from memhold._deadline import time_left
from memhold._generated import v1
from memhold._generated.records import Source
from memhold._refusal import Invalid, OutcomeUnknown, Refusal
from memhold._route import default_data_folder

File = str | os.PathLike[str]

# This many paths always fit on a command line.
_FILES_PER_COMMAND = 200
_AGAIN = "upload the files again, which adds only what is missing"


@dataclass(frozen=True, kw_only=True)
class Upload:
    """What became of one file."""

    file: Path
    source: Source
    added_turns: int
    """The source did not have this many of the turns before."""
    tool_calls: int
    paired_results: int
    """This many results of tools had their call in the file."""
    unpaired_results: int
    skipped_records: int
    """This many records were not understood."""
    masked: int
    """A key was masked in this many turns."""
    partial: bool
    """The file ends in the middle of a record, as one that is being written does."""


def _read(line: str) -> Upload:
    fields = json.loads(line)
    source = _wire.read(Source, ParseDict(fields, v1.Source(), ignore_unknown_fields=True))
    fields |= {"file": Path(fields["file"]), "source": source}
    return Upload(**{field.name: fields[field.name] for field in dataclasses.fields(Upload)})


class Uploads(Client):
    async def add_source_files(
        self,
        files: File | Iterable[File],
        *,
        name: str | None = None,
        readers: Iterable[str] = (),
        public: bool = False,
    ) -> list[Upload]:
        """Uploads transcripts or plain text, as `memhold source add` does. It needs that program.

        Only what is new is added, so it is safe to repeat. A source is named after its transcript's
        session or its file, unless `name` is given. `readers` and `public` add to who may read it.

        A file that is refused does not stop the others. The refusal is raised after them.
        """
        given = [files] if isinstance(files, str | os.PathLike) else files
        paths = [str(Path(file).absolute()) for file in given]
        for path in paths:
            if not os.path.isfile(path):
                raise Invalid(f"{path} is not a file", hint="name files, and not their folder")
        flags = [f"--reader={reader}" for reader in _wire.several("readers", readers)]
        flags += ["--public"] if public else []
        flags += [] if name is None else [f"--name={_wire.text('name', name)}"]
        if any("\0" in flag for flag in flags):
            raise Invalid("a name has a NUL character")
        command = [_binary.find(), "--json", "source", "add", *flags, "--"]
        uploads: list[Upload] = []
        refused: list[Refusal] = []
        for at in range(0, len(paths), _FILES_PER_COMMAND):
            code, stdout, stderr = await self._run(command + paths[at : at + _FILES_PER_COMMAND])
            if code:
                errors = _binary.refusals(stderr)
                # Any other code says that the command stopped early, and a next one would too.
                if code != 1 or not errors:
                    ended = OutcomeUnknown(_binary.describe_end(code, stderr), hint=_AGAIN)
                    raise errors[-1] if errors else ended
                refused += errors
            uploads += map(_read, filter(None, stdout.split("\n")))
        if refused:
            raise refused[0]
        return uploads

    def _settings(self, scratch: Path) -> dict[str, str]:
        """Returns the variables that make the program the same caller of the same daemon."""
        caller, route = self._caller, self._caller.connection.route
        if route.authorities:
            (scratch / "authorities.pem").write_text(_invitation.certificates(route.authorities))
        # Without a token, the program reads the admin token by the same rules as this client.
        settings = {
            "MEMHOLD_ADDR": ",".join(map(str, route.addresses)),
            "MEMHOLD_DATA": route.data or (not route.token and default_data_folder()),
            "MEMHOLD_CA_FILE": route.authorities and scratch / "authorities.pem",
            "MEMHOLD_TOKEN": route.token,
            "MEMHOLD_SESSION": caller.session,
            "MEMHOLD_AS": caller.act_as,
            "MEMHOLD_RETRY_FOR": f"{caller.retry_for:f}",
            # The route already has all that it takes from the profile.
            "MEMHOLD_PROFILE": scratch / "no-profile",
        }
        return {name: str(value) for name, value in settings.items() if value}

    async def _run(self, command: list[str]) -> tuple[int, str, str]:
        with tempfile.TemporaryDirectory(prefix="memhold-") as scratch:
            env = _binary.environment() | self._settings(Path(scratch))
            pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
            try:
                process = subprocess.Popen(
                    command, env=env, stdin=nothing, stdout=pipe, stderr=pipe
                )
            except OSError as error:
                raise _binary.cannot_run(command[0], error) from None
            output: Future[tuple[bytes, bytes]] = Future()
            try:
                threading.Thread(
                    target=lambda: output.set_result(process.communicate()),
                    name="memhold-upload",
                    daemon=True,
                ).start()
                left = time_left()
                await self._caller.io_mode.wait(output, None if left == math.inf else left)
                if not output.done():
                    raise OutcomeUnknown("the deadline passed during the upload", hint=_AGAIN)
            finally:
                process.kill()
        stdout, stderr = (each.decode(errors="replace") for each in output.result())
        return process.returncode, stdout, stderr
