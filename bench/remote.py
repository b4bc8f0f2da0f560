"""A store that is far away: MinIO, behind a relay that holds each request for 30 ms."""

import asyncio
import multiprocessing
import subprocess
import time
from pathlib import Path

from measure import REPOSITORY, median
from servers import EVENTS, free_port, levee

DELAY = 0.030
KEY, SECRET = "dummy-key", "dummy-secret"


async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    while piece := await reader.read(1 << 20):
        loop.call_later(delay, writer.write, piece)
    loop.call_later(delay, writer.close)


def relay(port: int, store: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", store)
        await asyncio.gather(forward(reader, requests, DELAY), forward(answers, writer, 0), return_exceptions=True)

    async def serve() -> None:
        await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()

    asyncio.run(serve())


def run(folder: Path) -> None:
    store, port = free_port(), free_port()
    (folder / "data/bucket").mkdir(parents=True)
    command = [str(REPOSITORY / "target/minio/bin/minio"), "server", f"--address=127.0.0.1:{store}", f"{folder}/data"]
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    minio = subprocess.Popen(command, env=settings | {"HOME": str(folder)}, stderr=subprocess.DEVNULL)
    multiprocessing.Process(target=relay, args=(port, store), daemon=True).start()
    keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ALLOW_HTTP": "true"}
    try:
        time.sleep(5)
        with levee("s3://bucket/warehouse", keys | {"AWS_ENDPOINT": f"http://127.0.0.1:{port}"}) as server:
            server.sql(EVENTS)
            server.sql("INSERT INTO events VALUES (0, 'first')")
            for what, query in [("the log alone", "SELECT count(*) FROM events"), ("one file", "SELECT * FROM events")]:
                print(f"A warm query of {what}: {median(server.sql, [query] * 20) * 1000:.0f} ms")
            print(f"One-row INSERTs by 256 clients: {server.insert_rate(256, 30):,.0f} rows/s")
    finally:
        minio.kill()
        minio.wait()
