"""This module decodes a voice note to 16-bit mono samples."""

from functools import partial
from io import BytesIO

from bot.media import Unreadable, isolation

RATE = 16_000
MAX_SECONDS = 300
# FFmpeg also reads playlists, and would open the files and addresses that they name.
FORMATS = "ogg,mp3,mp4,aac,wav,flac,webm"
LIMITS = isolation.Limits()


async def samples_of(audio: bytes, sender: int | None = None) -> bytes:
    """Return the note's samples at `RATE`, or raise `Unreadable`."""
    return await isolation.parse(partial(_decoded, audio), LIMITS, sender)


def check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise Unreadable("long", MAX_SECONDS // 60)


def _decoded(audio: bytes) -> bytes:
    import av

    resampler, seconds, frames = av.AudioResampler("s16", "mono", RATE), 0.0, []
    options = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
    with av.open(BytesIO(audio), "r", container_options=options, metadata_errors="ignore") as file:
        for frame in file.decode(audio=0) if file.streams.audio else ():
            # The length is measured, because the one that a file declares may be missing or false.
            # The extra second allows for codec padding, and for Telegram's rounding to whole
            # seconds.
            seconds += frame.samples / frame.sample_rate
            check_length(seconds - 1)
            frames += resampler.resample(frame)
    if not (frames := frames + resampler.resample(None)):
        raise Unreadable("damaged")
    # A frame's buffer is padded beyond its samples.
    return b"".join(bytes(frame.planes[0])[: 2 * frame.samples] for frame in frames)
