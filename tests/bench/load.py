"""The work of `load.rs`, through each system's asyncio client. `python.rs` runs this.

All the workers are tasks of one process, and take the connections in turn.
"""

import argparse
import asyncio
import itertools
import json
import platform
import random
import string
import time
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import aetcd
import asyncpg
import valkey.asyncio

import memhold

PAGES_PER_WORKER = 16
WORDS = "".join(random.choices(string.ascii_lowercase + " " * 5, k=1 << 20))


class Memhold:
    async def open(self, place, number, _statements):
        self.folder = f"agents/bench-{number}/"
        token = await memhold.AsyncMemory(data=place).add_agent(f"bench-{number}")
        # With an address, the client need not look in the data folder before each call.
        address = (Path(place) / "address").read_text()
        self.client = memhold.AsyncMemory(address, token=token, session="bench")

    async def write(self, path, text, base):
        if not base:
            return (await self.client.create(path, text)).revision
        return (await self.client.replace(path, text, base=base)).revision

    async def read(self, path):
        return (await self.client.get(path)).content


class Etcd:
    folder = "bench/"

    async def open(self, place, _number, _statements):
        url = urlsplit(place)
        options = {"grpc.use_local_subchannel_pool": 1}
        self.client = aetcd.Client(url.hostname, url.port, options=options)
        await self.client.connect()

    async def write(self, path, text, base):
        key, ask = path.encode(), self.client.transactions
        done, replies = await self.client.transaction(
            [ask.mod(key) == base], [ask.put(key, text.encode())], []
        )
        assert done, "stale base"
        return replies[0].response_put.header.revision

    async def read(self, path):
        return (await self.client.get(path.encode())).value.decode()


class Postgres:
    """asyncpg has one request at a time on a connection."""

    folder = "bench/"

    async def open(self, place, _number, statements):
        self.create, self.replace, self.select = statements
        self.client, self.turn = await asyncpg.connect(place), asyncio.Lock()

    async def write(self, path, text, base):
        async with self.turn:
            done = await self.client.execute(
                self.replace if base else self.create, path, base, text
            )
        assert done == "INSERT 0 1", "stale base"
        return base + 1

    async def read(self, path):
        async with self.turn:
            return await self.client.fetchval(self.select, path)


class Valkey:
    """valkey-py has one request at a time on a connection, and opens as many as it needs."""

    folder = "bench/"

    async def open(self, place, _number, statements):
        self.client = valkey.asyncio.from_url(place, decode_responses=True)
        self.script = await self.client.script_load(statements[0])

    async def write(self, path, text, base):
        return await self.client.evalsha(self.script, 2, path, "history", base, text)

    async def read(self, path):
        return (await self.client.hmget(path, ["text", "revision"]))[0]


SYSTEMS = {kind.__name__.lower(): kind for kind in (Memhold, Etcd, Postgres, Valkey)}


def text(turn, size):
    start = random.randrange(len(WORDS) - size)
    return f"{turn} {WORDS[start : start + size]}"[:size]


async def lay_out(store, worker, size):
    paths = [f"{store.folder}worker-{worker}/page-{page}.md" for page in range(PAGES_PER_WORKER)]
    return store, {path: await store.write(path, text(0, size), 0) for path in paths}


async def drive(store, pages, args, until):
    times, sent = [], time.perf_counter()
    for turn, path in enumerate(itertools.cycle(list(pages)), 1):
        if args.work == "read":
            assert len(await store.read(path)) == args.bytes, f"{path} is cut"
        else:
            base = pages[path]
            pages[path] = await store.write(path, text(turn, args.bytes), base)
            assert pages[path] > base, f"{path} got no new version"
        answered = time.perf_counter()
        times.append(answered - sent)
        if (sent := answered) >= until:
            break
    return times


async def measure(args):
    stores = [SYSTEMS[args.system]() for _ in range(args.connections)]
    for number, store in enumerate(stores):
        await store.open(args.place, number, args.statements)
    workers = zip(range(args.workers), itertools.cycle(stores))
    laid = await asyncio.gather(*(lay_out(store, at, args.bytes) for at, store in workers))
    started = time.perf_counter()
    each = await asyncio.gather(*(drive(*it, args, started + args.seconds) for it in laid))
    took = time.perf_counter() - started
    micros = sorted(int(span * 1e6) for times in each for span in times)
    return {
        "per_second": int(len(micros) / took),
        "p50_us": micros[len(micros) // 2],
        "p99_us": micros[len(micros) * 99 // 100],
        "max_us": micros[-1],
        "count": len(micros),
    }


if __name__ == "__main__":
    clients = [f"{name} {version(name)}" for name in ("aetcd", "asyncpg", "valkey", "libvalkey")]
    parser = argparse.ArgumentParser(formatter_class=argparse.RawTextHelpFormatter)
    names = ", ".join([platform.python_version(), *clients])
    parser.add_argument("--version", action="version", version=names)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("place")
    parser.add_argument("work", choices=["write", "read"])
    for name in ("workers", "bytes", "connections"):
        parser.add_argument(name, type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("statements", nargs="*")
    print(json.dumps(asyncio.run(measure(parser.parse_args()))))
