"""`token_relay.py FD URL`: relays HTTP from an inherited socket to URL, adding the Authorization variable."""

import asyncio
import contextlib
import os
import re
import socket
import sys
from urllib.parse import urlsplit

TARGET = urlsplit(sys.argv[2])
REQUEST_LINE = re.compile(rb"(\b(?:GET|POST|DELETE) /\S* HTTP/1\.1\r\n)")


async def pump(source, sink, edit):
    with contextlib.suppress(ConnectionError), contextlib.closing(sink):
        while data := await source.read(2**16):
            sink.write(edit(data))
            await sink.drain()


async def relay(reader, writer):
    header = f"Authorization: {os.environ['Authorization']}\r\n".encode()  # noqa: SIM112
    answers, requests = await asyncio.open_connection(TARGET.hostname, TARGET.port)
    await asyncio.gather(
        pump(reader, requests, lambda data: REQUEST_LINE.sub(rb"\1" + header, data)),
        pump(answers, writer, bytes),
    )


async def main():
    server = await asyncio.start_server(relay, sock=socket.socket(fileno=int(sys.argv[1])))
    await server.serve_forever()


asyncio.run(main())
