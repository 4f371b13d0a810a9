"""Copying the shop's policies into the FAQ's folder, where they are read like any file."""

import asyncio
import html
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pydantic import AliasPath, Field

from bot.errors import OperatorError
from bot.runtime.agents import jsonfile
from bot.shop.gateways.shopify import queries
from bot.shop.gateways.shopify.api import Api, Record

log = logging.getLogger(__name__)

FOLDER = Path("agents", "faq", "shopify-policies")
REFRESH_SECONDS = 3600.0
_ONLY_LINKED = ("PRIVACY_POLICY", "TERMS_OF_SERVICE")
"""The dozens of legal sections in these would crowd out the entries that customers ask for."""


class _Policy(Record):
    type: str = Field(pattern="^[A-Z_]+$")
    title: str
    body: str
    url: str

    def page(self) -> str:
        body = f"<p>{html.escape(self.url)}</p>" if self.type in _ONLY_LINKED else self.body
        return (
            '<meta charset="utf-8">\n<!-- Change this in Shopify. The bot overwrites it. -->\n'
            f"<h1>{html.escape(self.title)}</h1>\n{body}\n"
        )


class _Policies(Record):
    policies: list[_Policy] = Field(validation_alias=AliasPath("shop", "shopPolicies"))


async def keep_copied(api: Api, home: Path) -> NoReturn:
    while True:
        await copy(api, home)
        await asyncio.sleep(REFRESH_SECONDS)


async def copy(api: Api, home: Path) -> None:
    """Make the folder match the shop. If the shop cannot be read, the last copy stays."""
    try:
        policies = (await api.run(_Policies, queries.POLICIES)).policies
        await asyncio.to_thread(_write, home / FOLDER, [x for x in policies if x.body.strip()])
    except (OperatorError, OSError) as error:
        log.warning("Shopify's policies cannot be copied to the FAQ. %s", error)


def _write(folder: Path, policies: Sequence[_Policy]) -> None:
    pages = {folder / f"{each.type.lower()}.html": each.page().encode() for each in policies}
    for path in set(folder.glob("*.html")) - pages.keys():
        path.unlink(missing_ok=True)
    for path, page in pages.items():
        if not (path.exists() and path.read_bytes() == page):
            folder.mkdir(parents=True, exist_ok=True)
            jsonfile.write_bytes(path, page)
