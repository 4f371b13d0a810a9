"""A website on the loopback interface, whose answers are raw bytes."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field


def answer(body=b"", status=200, **headers):
    lines = [f"HTTP/1.1 {status} X", *(f"{k.replace('_', '-')}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


@dataclass
class Site:
    port: int = 0
    answers: dict = field(default_factory=dict)
    """The answer for each path. None stands for an answer that never comes."""
    requests: list = field(default_factory=list)
    connections: int = 0

    async def serve(self, reader, writer):
        self.connections += 1
        with suppress(OSError, EOFError):
            self.requests.append(request := (await reader.readuntil(b"\r\n\r\n")).decode())
            if (data := self.answers.get(request.split()[1], answer(status=404))) is None:
                await reader.read()
            else:
                writer.write(data)
                await writer.drain()
        writer.close()


@asynccontextmanager
async def website(host="127.0.0.1", ssl=None):
    site = Site()
    async with await asyncio.start_server(site.serve, host, 0, ssl=ssl) as server:
        site.port = server.sockets[0].getsockname()[1]
        yield site
