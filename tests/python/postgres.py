"""A private PostgreSQL server, on loopback."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager

from rig import Child, wait_until

# PostgreSQL does not run as root.
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def program(name):
    # Debian keeps the server's programs off the PATH.
    folders = [os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    assert initdb, "the tests need PostgreSQL's server, with initdb on the PATH"
    return os.path.join(os.path.dirname(os.path.realpath(initdb)), name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def server(user="test", password=None):
    """Yields the `HOST:PORT` of a server that has the database `postgres`."""
    # Its user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        if NOBODY:
            os.chown(folder, NOBODY["user"], NOBODY["group"])
        port, there = str(free_port()), {"cwd": folder, **NOBODY}
        make = [program("initdb"), "-D", "data", "--no-sync", "--no-locale", "--encoding=UTF8"]
        make += ["--auth=scram-sha-256", "--pwfile=password"] if password else ["--auth=trust"]
        with open(f"{folder}/password", "w") as file:
            file.write(password or "")
        subprocess.run([*make, "--username", user], check=True, stdout=subprocess.DEVNULL, **there)

        place = ["-h", "127.0.0.1", "-p", port]
        serve = [program("postgres"), "-D", "data", *place, "-k", "", "-F"]
        with Child(serve, **there) as process:
            try:
                ask = [program("pg_isready"), "-q", *place, "-U", user, "-d", "postgres"]
                wait_until(lambda: subprocess.call(ask) == 0)
                yield f"127.0.0.1:{port}"
            finally:
                process.send_signal(signal.SIGQUIT)
