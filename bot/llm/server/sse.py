"""A model server streams its reply as server-sent events, which this module decodes."""


class EventDecoder:
    """An incremental decoder that returns the `data` field of each event."""

    def __init__(self) -> None:
        self._partial_line = b""
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, received: bytes) -> list[str]:
        """Return the data of the events that these bytes complete."""
        # A CR LF line ending may be split between two reads.
        text = self._partial_line + (received.removeprefix(b"\n") if self._after_cr else received)
        self._after_cr = received.endswith(b"\r")
        lines = text.splitlines()
        self._partial_line = lines.pop() if lines and not text.endswith((b"\n", b"\r")) else b""
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data).decode())
                self._data = []
        return events
