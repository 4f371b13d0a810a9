"""A TCP proxy on loopback, whose connections go silent or break on cue."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Link:
    writers: list
    server_side_port: int
    silent: bool = False
    bytes_left: float = float("inf")


class TcpProxy:
    def __init__(self, port):
        self.target, self.links = port, []
        self.accepts_silently = self.refuses = False
        self.cut_after = float("inf")
        """A new connection is closed once it has carried this many bytes from the client."""
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    def silence(self, *, but_port=None):
        """Stop forwarding on the open connections. Neither side learns that the other closes."""
        for link in self.links:
            link.silent = link.server_side_port != but_port

    def cut(self):
        """Close the open connections, and each new one while `refuses` is set."""
        self.refuses = True
        for link in self.links:
            self._close(link)

    async def _accept(self, reader, writer):
        if self.refuses:
            writer.close()
            return
        self._tasks.add(asyncio.current_task())
        upstream, to_server = await asyncio.open_connection("127.0.0.1", self.target)
        port = to_server.get_extra_info("sockname")[1]
        link = Link([writer, to_server], port, self.accepts_silently, self.cut_after)
        self.links.append(link)
        await asyncio.gather(
            self._pump(link, reader, to_server), self._pump(link, upstream, writer)
        )

    async def _pump(self, link, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                link.bytes_left -= len(data) * (writer is link.writers[1])
                if link.bytes_left < 0:
                    break
                if not link.silent:
                    writer.write(data)
        if not link.silent:
            self._close(link)

    def _close(self, link):
        for writer in link.writers:
            writer.close()
