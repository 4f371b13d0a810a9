"""A model server streams its reply as server-sent events, which this module decodes."""

MAX_EVENT_BYTES = 1 << 20


class EventDecoder:
    """An incremental decoder that returns the `data` field of each event."""

    def __init__(self) -> None:
        self._partial_line = b""
        self._data = bytearray()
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
                self._data += line[5:].removeprefix(b" ") + b"\n"
            elif not line and self._data:
                events.append(self._data[:-1].decode())
                self._data.clear()
        if len(self._partial_line) + len(self._data) > MAX_EVENT_BYTES:
            raise ValueError("The event has no end.")
        return events
