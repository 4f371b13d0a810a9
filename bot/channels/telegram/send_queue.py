"""What to send next, and when. Each chat has one call under way at most, and waits for no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic
from typing import NoReturn

from telegram.error import RetryAfter, TelegramError

from bot.channels.telegram import rate_limit
from bot.channels.telegram.client import LAST_RETRY_SECONDS, NAME, Backoff, Client
from bot.channels.telegram.delivery import Delivery, show_draft
from bot.chat.events import Place
from bot.chat.mailbox import Draft, Letter, Post
from bot.store.database import StoreUnavailable, pause_after
from bot.store.signal import Watch

log = logging.getLogger(__name__)

DRAFT_SECONDS = 1.0
REFRESH_SECONDS = 20.0
"""Telegram removes a draft after 30."""
FAREWELL_SECONDS = 5.0
"""At shutdown, how long a call under way has to finish and be recorded."""
FORGET_SECONDS = 120.0


@dataclass
class Lane:
    """One chat, with all its topics."""

    pace: rate_limit.Pace
    backoff: Backoff = field(default_factory=Backoff)
    held_until: float = -inf
    used_at: float = -inf
    owed: bool = False
    """Letters other than status lines are waiting, so drafts must."""
    drafts: dict[int, tuple[Draft, float]] = field(default_factory=dict)
    """By topic: what is on show, and since when."""


class Sender:
    def __init__(self, client: Client, post: Post) -> None:
        self._client = client
        self._post = post
        self._lanes: dict[int, Lane] = {}
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._overall = rate_limit.overall(post.share.seats)

    async def run(self) -> None:
        with self._post.letters() as self._watch, self._post.drafted.watch() as drafted:
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._follow_letters())
                    tasks.create_task(self._follow_drafts(drafted))
            finally:
                await self._finish()

    async def _follow_letters(self) -> NoReturn:
        while True:
            # A call that ends during the read may have settled a letter that the read returns.
            busy = set(self._calls)
            try:
                letters = await self._post.due(NAME)
            except StoreUnavailable as error:
                await pause_after(error)
                continue
            wait = self._dispatch(letters, busy) - monotonic()
            await self._watch.wait(None if wait == inf else wait)

    def _dispatch(self, letters: list[Letter], busy: set[int]) -> float:
        """Start every letter whose time has come, and return when that of the next will."""
        now, soonest = monotonic(), inf
        owed = {letter.place.address for letter in letters if not letter.passing}
        self._forget_idle(now)
        for letter in sorted(letters, key=lambda letter: letter.passing):
            address, lane = letter.place.address, self._lane(letter.place)
            if address in busy or address in self._calls or (letter.passing and address in owed):
                continue
            moment = self._free_at(lane, letter)
            if moment <= now:
                self._start(letter.place, partial(self._deliver, lane, letter))
            else:
                soonest = min(soonest, moment)
        for address, lane in self._lanes.items():
            lane.owed = address in owed
        return soonest

    def _free_at(self, lane: Lane, letter: Letter) -> float:
        moment = max(lane.held_until, self._overall.free_at(passing=letter.passing))
        if letter.withdrawn:
            return moment
        edit = letter.remote_id is not None
        return max(moment, lane.pace.free_at(edit=edit, passing=letter.passing))

    async def _deliver(self, lane: Lane, letter: Letter) -> None:
        if not letter.withdrawn:
            lane.pace.count(monotonic(), edit=letter.remote_id is not None)
            if letter.remote_id is None:
                lane.drafts.clear()  # A new message removes them from the screen.
        try:
            await Delivery(self._client, self._post, letter).advance()
            lane.backoff.reset()
        except TelegramError as error:
            wait = lane.backoff.after(error)
            lane.held_until = monotonic() + wait
            log.warning("Chat %s must wait %g s (%s).", letter.place.address, wait, error)

    async def _follow_drafts(self, drafted: Watch) -> NoReturn:
        while True:
            now = monotonic()
            for draft in self._post.drafts.values():
                if draft.place.channel == NAME and self._draft_at(draft) <= now:
                    self._start(draft.place, partial(self._preview, draft))
            await drafted.wait(DRAFT_SECONDS / 4 if self._post.drafts else None)

    def _draft_at(self, draft: Draft) -> float:
        lane = self._lane(draft.place)
        if lane.owed or draft.place.address in self._calls:
            return inf
        moments = [lane.held_until, self._overall.free_at(passing=True)]
        moments += [
            since + (REFRESH_SECONDS if shown == draft else DRAFT_SECONDS)
            for shown, since in lane.drafts.values()
        ]
        return max(moments)

    async def _preview(self, draft: Draft) -> None:
        lane = self._lane(draft.place)
        lane.drafts[draft.place.topic] = draft, monotonic()
        try:
            await show_draft(self._client, draft)
        except RetryAfter as error:
            lane.held_until = monotonic() + Backoff().after(error)
            lane.drafts.clear()
        except (TelegramError, TimeoutError) as error:
            log.debug("A draft for chat %s was not shown (%r).", draft.place.address, error)

    def _start(self, place: Place, work: Callable[[], Awaitable[None]]) -> None:
        lane = self._lane(place)

        async def call() -> None:
            try:
                await work()
            except Exception:
                log.exception("Sending to chat %s failed.", place.address)
                lane.held_until = monotonic() + LAST_RETRY_SECONDS
            finally:
                del self._calls[place.address]
                self._watch.raised.set()

        lane.used_at = monotonic()
        self._overall.count(lane.used_at)
        self._calls[place.address] = asyncio.create_task(call())

    async def _finish(self) -> None:
        if calls := list(self._calls.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*calls), FAREWELL_SECONDS)

    def _lane(self, place: Place) -> Lane:
        if place.address not in self._lanes:
            self._lanes[place.address] = Lane(rate_limit.Pace(private=place.private))
        return self._lanes[place.address]

    def _forget_idle(self, now: float) -> None:
        self._lanes = {
            address: lane
            for address, lane in self._lanes.items()
            if address in self._calls or now < max(lane.used_at, lane.held_until) + FORGET_SECONDS
        }
