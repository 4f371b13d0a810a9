"""A customer on Telegram, for the tests that every channel must pass."""


class TelegramCustomer:
    def __init__(self, api):
        self.env = {}
        self._api, self._user = api, api.user(11, "Ann")

    async def say(self, text):
        await self._confirmed(self._user.say(text))

    async def send_photo(self, data, caption=""):
        await self._confirmed(self._user.upload("photo", data, caption=caption))

    async def tap(self, label):
        offers = [x for x in self._user.messages if any(label in each for each in x.buttons)]
        self._user.tap(offers[-1], label)
        await self._confirmed(self._api.updates[-1])

    async def repeat(self):
        self._api.updates.append(self._last)
        self._api.changed()
        await self._api.confirmed()

    async def texts(self):
        return self._user.texts

    async def labels(self):
        return [label for message in self._user.messages for label in message.buttons]

    async def files(self):
        return [contents(self._api, message) for message in self._user.messages if message.file]

    async def _confirmed(self, update):
        self._last = update
        await self._api.confirmed()


def contents(api, message) -> bytes:
    """Return the file of a message, whether the bot uploaded it or Telegram had it."""
    return api.files[message.file] if isinstance(message.file, str) else message.file[1]
