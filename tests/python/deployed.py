"""What each file in deploy/ would start, read from the file itself."""

import datetime
import json
import os
import re
import secrets
import shlex
import ssl
import subprocess
import urllib.request
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import postgres
from rig import BINARY, ROOT, Child

DEPLOY = ROOT / "deploy"
CONFIG = "/etc/memhold/memhold.toml"
# What the operator of three daemons would make up.
ADMIN_TOKEN, PASSWORD = f"memhold_{secrets.token_hex(32)}", secrets.token_hex(32)


@dataclass
class Launch:
    command: list[str]
    variables: dict[str, str]
    # The one folder that can be written, and outlasts the process.
    volume: str
    # The text of each file that the deployment provides, by its path there.
    files: dict[str, str] = field(default_factory=dict)
    # The certificate to trust, if it serves TLS.
    authority: str | None = None


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def directives(name):
    """Every value that the unit gives a directive."""
    return re.findall(rf"^{name}=(.*)", (DEPLOY / "memhold.service").read_text(), re.MULTILINE)


def instruction(name):
    """The argument of an instruction that the Dockerfile's last stage has once."""
    stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2].replace("\\\n", "")
    [argument] = re.findall(rf"^{name} (.*)", stage, re.MULTILINE)
    return argument


def pod(file="kubernetes.yaml"):
    [owner] = [it for it in documents(file) if it["kind"] == "StatefulSet"]
    return owner["spec"]["template"]["spec"]


def service():
    return documents("compose.yaml")[0]["services"]["memhold"]


def certificate():
    """A self-signed certificate for localhost, and its key, in PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=memhold"), datetime.timedelta(days=1)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return made.public_bytes(pem).decode(), private.decode()


def systemd():
    [command], [state] = directives("ExecStart"), directives("StateDirectory")
    files = {CONFIG: (DEPLOY / "memhold.toml").read_text()}
    return Launch(shlex.split(command), {}, f"/var/lib/{state}", files)


def systemd_with_every_setting():
    """With the lines that the sample has commented out."""
    launch, (own, key) = systemd(), certificate()
    config = re.sub(r"^# (\w+ = )", r"\1", launch.files[CONFIG], flags=re.MULTILINE)
    files = {CONFIG: config, "/etc/memhold/tls.crt": own, "/etc/memhold/tls.key": key}
    return replace(launch, files=files, authority=own)


def image():
    command = json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD"))
    variables = dict(word.split("=", 1) for word in shlex.split(instruction("ENV")))
    return Launch(command, variables, instruction("VOLUME"))


def health_check():
    return json.loads(instruction("HEALTHCHECK").partition(" CMD ")[2])


def compose():
    base, [volume] = image(), service()["volumes"]
    assert not {"entrypoint", "command", "env_file"} & service().keys(), "these are not read here"
    return Launch(base.command, base.variables | service()["environment"], volume.split(":")[1])


def kubernetes():
    base, [container], (own, key) = image(), pod()["containers"], certificate()
    assert not {"command", "args", "envFrom"} & container.keys(), "these are not read here"
    variables = base.variables | {it["name"]: it["value"] for it in container["env"]}
    mounts = {it["name"]: it["mountPath"] for it in container["volumeMounts"]}
    files = {f"{mounts['tls']}/tls.crt": own, f"{mounts['tls']}/tls.key": key}
    return Launch(base.command, variables, mounts["data"], files, own)


LAUNCHES = [systemd, systemd_with_every_setting, compose, kubernetes]


def compose_three(database):
    """Each daemon's launch, with the database's `HOST:PORT` in place of its container's."""
    given = {"POSTGRES_PASSWORD": PASSWORD, "ADMIN_TOKEN": ADMIN_TOKEN}
    text = (DEPLOY / "compose-three.yaml").read_text().replace("@postgres:5432", f"@{database}")
    text = re.sub(r"\$\$|\$\{(\w+):\?.*?\}", lambda it: given[it[1]] if it[1] else "$", text)
    launches = []
    for name, each in yaml.safe_load(text)["services"].items():
        if each["image"].startswith("memhold:"):
            variables, [volume] = image().variables | each["environment"], each["volumes"]
            assert variables["MEMHOLD_ADVERTISE"] == f"http://{name}:{instruction('EXPOSE')}"
            launches.append(Launch(each["entrypoint"], variables, volume.split(":")[1]))
    return launches


def kubernetes_three(database):
    [container], (own, key) = pod("kubernetes-three.yaml")["containers"], certificate()
    [owner] = [it["spec"] for it in documents("kubernetes-three.yaml") if "template" in it["spec"]]
    mounts = {it["name"]: it["mountPath"] for it in container["volumeMounts"]}
    secret = {"tls.crt": own, "tls.key": key, "ca.crt": own}
    files = {f"{mounts['tls']}/{name}": text for name, text in secret.items()}

    def launch(name):
        given = {"metadata.name": name, "metadata.namespace": "fleet", "admin.token": ADMIN_TOKEN}
        given["postgres-url"] = f"postgres://memhold:{PASSWORD}@{database}/postgres"
        variables = image().variables
        for it in container["env"]:
            if "value" in it:
                value = re.sub(r"\$\((\w+)\)", lambda used: variables[used[1]], it["value"])
            else:
                [source] = it["valueFrom"].values()
                value = given[source.get("key") or source["fieldPath"]]
            variables[it["name"]] = value
        host = f"{name}.{owner['serviceName']}.{variables.pop('NAMESPACE')}.svc"
        assert variables.pop("POD") == name
        assert variables["MEMHOLD_ADVERTISE"] == f"https://{host}:{instruction('EXPOSE')}"
        return Launch(container["command"], variables, mounts["data"], files, own)

    return [launch(f"memhold-{n}") for n in range(owner["replicas"])]


THREES = [compose_three, kubernetes_three]


def fetch(url, authority=None):
    """The body at a URL of this machine. Any status but success raises."""
    handlers = [urllib.request.ProxyHandler({})]
    if authority:
        context = ssl.create_default_context(cadata=authority)
        handlers.append(urllib.request.HTTPSHandler(context=context))
        url = url.replace("127.0.0.1", "localhost")
    with urllib.request.build_opener(*handlers).open(url, timeout=30) as reply:
        return reply.read().decode()


class Local:
    """A launch whose paths are moved below `root`, and whose address is a free port on loopback."""

    def __init__(self, launch, root, port=0):
        def moved(text):
            text = re.sub(r"/(etc|var/lib)/memhold", lambda path: f"{root}{path[0]}", text)
            text = re.sub(r"\b(0\.0\.0\.0|127\.0\.0\.1):7411\b", f"127.0.0.1:{port}", text)
            return re.sub(r"//memhold-[\w.-]+:7411\b", f"//localhost:{port}", text)

        self.launch, self.port = launch, port
        self.volume = root / launch.volume[1:]
        self.volume.mkdir(parents=True)
        for path, text in launch.files.items():
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).write_text(moved(text))
        if launch.command[0] == "sh":
            self.command = [*launch.command[:-1], f"{launch.command[-1]} --until-stdin-closes"]
        else:
            self.command = [BINARY, *map(moved, launch.command[1:]), "--until-stdin-closes"]
        self.variables = {name: moved(value) for name, value in launch.variables.items()}
        self.process = None

    def start(self):
        """Returns before it serves, as a service manager does."""
        self.process = Child(
            self.command,
            env={"PATH": f"{BINARY.parent}{os.pathsep}{os.defpath}", **self.variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def greeting(self):
        """Waits until it serves, and returns its `address` and `data`."""
        line = self.process.stdout.readline()
        assert line, f"the daemon exited with {self.process.wait()}"
        return json.loads(line)

    def stop(self):
        """Returns its exit code."""
        with self.process:
            self.process.terminate()
            return self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def three(read, root):
    """Starts a database, and then a file's daemons all at once. Yields them once they serve."""
    with postgres.server("memhold", PASSWORD) as database, ExitStack() as running:
        daemons = [
            running.enter_context(Local(launch, root / str(n), postgres.free_port()))
            for n, launch in enumerate(read(database))
        ]
        for daemon in daemons:
            daemon.address = daemon.greeting()["address"]
        yield daemons
