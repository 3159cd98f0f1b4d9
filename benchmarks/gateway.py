"""What a gateway adds to a keystroke, and what its idle sockets cost.

One simulated typist alternates between a gRPC stream to the server and a socket to the gateway,
both with TLS, so that each keystroke is timed both ways. What is added includes the typist's own
WebSocket library, so the gateway's CPU time is given too.
"""

import asyncio
import contextlib
import json
import resource
import ssl
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import uvloop
from websockets.asyncio.client import connect

from benchmarks.common import main, table
from phrasebar.cli.local.processes import (
    PHRASEBAR,
    child,
    embedded_redis,
    local_server,
    wait_for_line,
)
from phrasebar.client import AsyncClient, Tls
from phrasebar.server.security.writer_tokens import mint
from phrasebar.v1.suggestion_pb2 import SuggestRequest

KEYSTROKES, IDLE, PAUSE_SECONDS = 1000, 5000, 0.002
KEY = "a key for this benchmark, and nothing else"
# What the JavaScript client sends with each keystroke.
USUAL = {"requestId": "1", "count": 3, "maxWords": 6, "wordFinished": False}
USUAL |= {"textAfterCursor": "", "replyTo": ""}
USUAL |= {name: [] for name in ("blockedWords", "personalWords", "passedOverWords", "history")}
HEADER = [
    "idle sockets",
    "direct p50, p99",
    "gateway p50, p99",
    "added p50",
    "gateway CPU",
    "memory",
]


def gateway(data):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * IDLE), most_files))
    texts = [line[:end] for line in data.fresh[:50] for end in range(len(line))][:KEYSTROKES]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        keys, cert, key = folder / "keys", folder / "tls.crt", folder / "tls.key"
        keys.write_text(KEY)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=benchmark"
        request += f" -addext subjectAltName=IP:127.0.0.1 -out {cert} -keyout {key}"
        subprocess.run(["openssl", *request.split()], check=True, capture_output=True)
        both = [f"--writer-key-file={keys}", f"--tls-cert={cert}", f"--tls-key={key}"]
        both += ["--writer-rate=0"]
        redis = stack.enter_context(embedded_redis(folder / "redis")).address
        options = (*both, f"--key-file={keys}")
        server = stack.enter_context(local_server(data.model, redis, folder / "log", *options))
        command = [
            *PHRASEBAR,
            "gateway",
            *both,
            f"--server={server.address}",
            f"--server-ca={cert}",
        ]
        command += ["--listen=127.0.0.1:0", "--metrics=127.0.0.1:0"]
        process = stack.enter_context(child(command, log := folder / "gateway.log"))
        address = json.loads(wait_for_line(process, log, lambda line: "serving" in line))["listen"]
        rows = measure(server.address, address, cert, psutil.Process(process.pid), texts)
        table(HEADER, uvloop.run(rows))


async def measure(server, address, cert, process, texts):
    trust, turns = ssl.create_default_context(cafile=cert), asyncio.Semaphore(50)

    async def ask(socket, text):
        await socket.send(json.dumps({"suggest": USUAL | {"textBeforeCursor": text}}))
        return json.loads(await socket.recv())["suggest"]

    async def open_socket(number):
        """It asks for a bar, as a page does, so it holds a stream to the server too."""
        async with turns:
            socket = await connect(f"wss://{address}", ssl=trust, proxy=None, ping_interval=None)
            await socket.send(json.dumps({"token": mint(KEY, f"writer-{number}", 3600)}))
            await socket.recv()
            await ask(socket, "")
            return socket

    async with AsyncClient(server, token=mint(KEY, "typist", 3600), tls=Tls(cert)) as client:
        stream, typist = client.open_stream(), await open_socket("typist")

        async def direct(text):
            await stream.write(SuggestRequest(text_before_cursor=text))
            await stream.read()

        async def row(idle):
            ways, cpu = [direct, lambda text: ask(typist, text)], sum(process.cpu_times()[:2])
            times = np.zeros((2, len(texts)))
            for index, text in enumerate(texts):
                for way in (index % 2, 1 - index % 2):  # the second finds the server's caches warm
                    await asyncio.sleep(PAUSE_SECONDS)
                    started = time.perf_counter()
                    await ways[way](text)
                    times[way, index] = 1000 * (time.perf_counter() - started)
            cpu = 1000 * (sum(process.cpu_times()[:2]) - cpu) / len(texts)
            spreads = ["{:.2f}, {:.2f} ms".format(*np.percentile(t, [50, 99])) for t in times]
            added, memory = np.median(times[1] - times[0]), process.memory_info().rss >> 20
            return [f"{idle:,}", *spreads, f"{added:.2f} ms", f"{cpu:.2f} ms", f"{memory} MiB"]

        rows = [await row(0)]
        idle = await asyncio.gather(*map(open_socket, range(IDLE)))
        rows.append(await row(len(idle)))
        for socket in idle:  # each must still work
            await ask(socket, "a")
        await asyncio.gather(*(socket.close() for socket in [typist, *idle]))
        return rows


if __name__ == "__main__":
    main(gateway)
