"""Decides whether an IP address is on the public internet, so that a link may lead to it."""

import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import psutil

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_SPECIAL = [
    ip_network("168.63.129.16/32"),  # Azure's host agent answers here.
    ip_network("192.0.0.0/24"),  # Protocol assignments.
    ip_network("192.88.99.0/24"),  # 6to4 relays.
    ip_network("2001::/23"),  # Protocol assignments, such as Teredo tunnels.
    ip_network("2002::/16"),  # 6to4 tunnels, which hold an IPv4 address.
    ip_network("3fff::/20"),  # Documentation.
]
"""`is_global` is true for these, at least in some versions of Python."""


def is_public(address: Address, own: Iterable[Network] = ()) -> bool:
    """Return whether an address is public, and in none of this machine's `own` networks."""
    if address in _NAT64:  # A network that has only IPv6 reaches an IPv4 site by such an address.
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_special = address.is_multicast or any(address in each for each in (*_SPECIAL, *own))
    return address.is_global and not is_special


def is_outside(address: Address) -> bool:
    """Return whether an address is public, and neither this machine's nor a neighbour's.

    A server's own address is public, and so are the IPv6 addresses in a home. A request from this
    machine would reach them from behind their firewall.
    """
    return is_public(address, own_networks())


def own_networks() -> list[Network]:
    return [
        ip_network(f"{each.address.partition('%')[0]}{_prefix(each.netmask)}", strict=False)
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family in (socket.AF_INET, socket.AF_INET6)
    ]


def _prefix(netmask: str | None) -> str:
    bits = int(ip_address(netmask)).bit_count() if netmask else 0
    return f"/{bits}" if bits else ""
