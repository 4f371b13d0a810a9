"""The guard on links. Every connection here is to a server that the test itself has started."""

import gzip
import socket
import ssl
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bot.media import Unreadable, addresses, articles, documents
from bot.media.web import Page, Web
from tests.support.files import pdf
from tests.support.website import answer, website

HOME = ip_address("127.0.0.1")
NOT_PUBLIC = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9
    168.63.129.16 169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1
    192.168.1.1 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1
    ::ffff:127.0.0.1 ::ffff:8.8.8.8 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1
    2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff0e::1"""
PUBLIC = "1.1.1.1", "172.32.0.1", "2606:4700::1111", "64:ff9b::1.1.1.1"


def test_only_an_address_of_the_internet_is_public():
    assert [x for x in NOT_PUBLIC.split() if addresses.is_public(ip_address(x))] == []
    assert all(addresses.is_public(ip_address(x)) for x in PUBLIC)


def test_this_machine_and_its_neighbours_are_not_outside(monkeypatch):
    card = [
        SimpleNamespace(family=socket.AF_INET, address="1.1.1.1", netmask=None),
        SimpleNamespace(family=socket.AF_INET6, address="2606:4700::5%x", netmask="ffff:ffff::"),
    ]
    assert ip_network("127.0.0.0/8") in addresses.own_networks()
    monkeypatch.setattr("psutil.net_if_addrs", lambda: {"eth0": card})
    assert [x for x in PUBLIC if addresses.is_outside(ip_address(x))] == ["172.32.0.1"]


@pytest.fixture
async def site():
    async with website() as site:
        yield site


def web_of(*sites, **names):
    """Return a web in which 127.0.0.1 counts as public, and has every name but those given."""

    async def look_up(host):
        return [*map(ip_address, names.get(host, [HOME]))]

    return Web(lambda address: address == HOME, [each.port for each in sites], look_up)


async def reason(web, link):
    with pytest.raises(Unreadable) as raised:
        await web.fetch(link)
    return raised.value.reason


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "127.1", "[::ffff:127.0.0.1]"]
)
async def test_no_spelling_of_this_machine_is_reached(site, host):
    link = f"http://{host}:{site.port}/"
    assert await reason(Web(), link) == "port"
    assert await reason(Web(ports=[site.port]), link) == "not_public"
    assert site.connections == 0


async def test_every_redirect_is_checked(site):
    async with website("127.0.0.2") as inner:
        web = web_of(site, inner, inner=["127.0.0.2"], both=["127.0.0.1", "127.0.0.2"])
        for target, expected in (
            (f"http://inner:{inner.port}/", "not_public"),
            (f"//both:{inner.port}/", "not_public"),
            (f"ftp://site:{site.port}/", "not_public"),
            (f"http://ann:secret@site:{site.port}/", "password"),
            ("/", "redirects"),
        ):
            site.answers["/"] = answer(status=302, Location=target)
            assert await reason(web, f"http://site:{site.port}/") == expected
        assert inner.connections == 0


async def test_the_checked_address_is_used_with_no_proxy_and_no_cookie(site, monkeypatch):
    later = iter([[HOME], [HOME], [ip_address("127.0.0.2")]])

    async def look_up(host):
        return next(later)

    site.answers["/a"] = answer(status=301, Location="/b?q=1", Set_Cookie="id=1")
    site.answers["/b?q=1"] = answer(gzip.compress(b"Hello"), Content_Encoding="gzip")
    async with website() as proxy:
        monkeypatch.setenv("all_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        web = replace(web_of(site), look_up=look_up)
        assert (await web.fetch(f"http://bücher.test:{site.port}/a#top")).data == b"Hello"
    assert f"Host: xn--bcher-kva.test:{site.port}" in site.requests[1]
    assert "cookie" not in site.requests[1].lower() and proxy.connections == 0


async def test_the_certificate_must_have_the_links_name(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=shop")
    now, day, pem = datetime.now(UTC), timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("shop.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "site.pem").write_bytes(certificate.public_bytes(pem) + secret)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(file)
    async with website(ssl=server) as site:
        site.answers["/"] = answer(b"Hello")
        web = replace(web_of(site), certificates=lambda: ssl.create_default_context(cafile=file))
        assert (await web.fetch(f"https://shop.test:{site.port}/")).data == b"Hello"
        assert await reason(web, f"https://other.test:{site.port}/") == "unreachable"
        assert await reason(web_of(site), f"https://shop.test:{site.port}/") == "unreachable"


async def test_a_bad_answer_has_its_reason(site):
    huge = b" " * (documents.MAX_BYTES + 1)
    for data, expected in (
        (answer(huge), "large"),
        (answer(Content_Length=len(huge)), "large"),
        (answer(gzip.compress(huge), Content_Encoding="gzip"), "large"),
        (answer(gzip.compress(b"Hello")[:-9], Content_Encoding="gzip"), "unreachable"),
        (answer(b"half", Content_Length=8), "unreachable"),
        (b"no HTTP\r\n\r\n", "unreachable"),
        (answer(status=404), "gone"),
        (answer(status=403), "denied"),
        (answer(status=500), "status"),
        (answer(status=302), "status"),
        (answer(status=302, Location="http://site:port/"), "not_public"),
        (answer(Content_Type="video/mp4"), "kind"),
    ):
        site.answers["/"] = data
        assert await reason(web_of(site), f"http://site:{site.port}/") == expected
    site.answers["/"] = None
    assert await reason(replace(web_of(site), seconds=0.05), f"http://site:{site.port}/") == "late"


async def test_a_page_is_reduced_to_its_article():
    article = "".join(f"<p>Row {n} of the olive grove costs 5 € at the café.</p>" for n in range(9))
    html = f"""<?xml version="1.0" encoding="iso-8859-1"?><!doctype html><html><head>
        <meta charset="iso-8859-1"><title>Olives</title><script>track()</script></head><body>
        <nav><a href="/">Menu</a></nav><article>{article}</article><footer>Imprint</footer>"""
    text = await articles.text_of(Page(html.encode("cp1252"), "text/html"))
    assert text.startswith("Olives") and "Row 8 of the olive grove costs 5 € at the café" in text
    assert not any(word in text for word in ("Menu", "track", "Imprint"))


async def test_other_kinds_of_page():
    assert await articles.text_of(Page(pdf("Rent is due."), "binary/x")) == "Rent is due."
    assert await articles.text_of(Page(b'{"a": "<b>"}', "application/json")) == '{"a": "<b>"}'
    for page, expected in (
        (Page(b"<body><p>Please enable JavaScript.</p></body>", "text/html"), "no_article"),
        (Page(b"PK\3\4\0\0", "application/zip"), "kind"),
    ):
        with pytest.raises(Unreadable, match=expected):
            await articles.text_of(page)


async def test_a_page_that_only_sends_the_browser_on_is_a_redirect(site):
    def stub(target):
        tag = f'<noscript><META http-equiv="refresh" content="0;URL={target}"></noscript>'
        return answer(tag.encode(), Content_Type="text/html")

    web, link = web_of(site, inner=["127.0.0.2"]), f"http://site:{site.port}/"
    site.answers = {"/": stub("/b?x=1&amp;y=2"), "/b?x=1&y=2": answer(b"Hello")}
    assert (await web.fetch(link)).data == b"Hello"
    for target, expected in (f"//inner:{site.port}/", "not_public"), ("/", "redirects"):
        site.answers["/"] = stub(target)
        assert await reason(web, link) == expected


async def test_a_text_page_is_read_in_the_charset_that_it_declares():
    page = Page("Привет, это кофе".encode("cp1251"), "text/plain", "windows-1251")
    assert await articles.text_of(page) == "Привет, это кофе"
