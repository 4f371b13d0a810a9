import pytest

from bot.llm.server.sse import EventDecoder


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_events_are_decoded_however_the_bytes_are_split(newline, size):
    lines = [": ping", "", "event: x", "data: è\u2028b", "", "data:1", "data: 2", "", "data: cut"]
    stream, decoder = newline.join(lines).encode(), EventDecoder()
    reads = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [event for read in reads for event in decoder.feed(read)] == ["è\u2028b", "1\n2"]
