"""The owner's settings for the website chat."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from bot.environment import Environment, Listed

_USUAL_PORTS = {"http": 80, "https": 443}


def _origin(site: str) -> str:
    """Return a site's origin as a browser writes it. The owner may paste any page's address."""
    url = urlsplit(site if "://" in site else f"https://{site}")
    host = (url.hostname or "").encode("idna").decode()
    if url.scheme not in _USUAL_PORTS or not re.fullmatch(r"[a-z0-9.-]+", host):
        raise ValueError("list each site by its address, such as https://shop.example")
    port = "" if url.port in (None, _USUAL_PORTS[url.scheme]) else f":{url.port}"
    return f"{url.scheme}://{host}{port}"


def _color(color: str) -> str:
    digits = color.lower().removeprefix("#")
    if not re.fullmatch(r"([0-9a-f]{3}){1,2}", digits):
        raise ValueError("write the colour as six hexadecimal digits, such as 0f766e")
    return "#" + (digits if len(digits) == 6 else "".join(each * 2 for each in digits))


Network = Annotated[IPv4Network | IPv6Network, BeforeValidator(lambda x: ip_network(x, False))]


class WebSettings(Environment):
    web_chat: bool = False
    web_sites: Annotated[list[Annotated[str, AfterValidator(_origin)]], NoDecode, Listed] = Field(
        default_factory=list
    )
    web_proxies: Annotated[list[Network], NoDecode, Listed] = Field(default_factory=list)
    web_color: Annotated[str, AfterValidator(_color)] = "#0f766e"
