"""A customer on WhatsApp, for the tests that run against every channel."""

from contextlib import asynccontextmanager

from tests.support.cloud_api import CloudApi


class Customer:
    def __init__(self, api):
        self._phone, self.env = api.phone(), api.env
        self.say, self.tap, self.repeat = self._phone.say, self._phone.tap, self._phone.repeat

    async def send_photo(self, data, caption=""):
        await self._phone.send_file("image", data, "image/jpeg", caption=caption)

    async def texts(self):
        return [each.text for each in self._phone.messages]

    async def labels(self):
        return [label for each in self._phone.messages for label in each.labels]

    async def files(self):
        return [each.file for each in self._phone.messages if each.file]


@asynccontextmanager
async def customer(url):
    async with CloudApi(f"{url}/whatsapp") as api:
        yield Customer(api)
        assert api.refusals == []
