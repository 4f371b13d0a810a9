"""A website visitor's file, stored without the website."""

from bot.chat.transport.files import File
from bot.store import people


async def store_upload(bench, visitor, name, data):
    file = File.named(f"web:{name}", name, data)
    async with bench.db.write() as tx:
        person = await people.find_person(tx, "web", visitor)
        assert await bench.app.mailbox.files.add(tx, person.id, file) is None
    return file
