"""Customers who each leave one thing waiting for the admins, through the shipped desk."""

from decimal import Decimal
from itertools import count

import numpy as np

from bot.runtime.actions import Attachment
from bot.shop.orders.samples import EMAIL
from tests.support.shop import add_order, request

LAMP = [{"name": "Lamp", "quantity": 1, "price": "40.00"}]


class Customers:
    """Each method brings a new customer, with an order of their own, and returns them."""

    def __init__(self, bench):
        self._bench, self._numbers = bench, count(100)

    async def _new(self, **order):
        number = next(self._numbers)
        await add_order(self._bench, f"7{number}", Decimal(40), items=LAMP, **order)
        customer = self._bench.channel.actor(number)
        await customer.say("/agent shop")
        return customer, f"7{number}"

    async def say(self, customer, intent, words, **more):
        """Send a message that the desk takes for this intent."""

        async def fitted(training, text):
            return np.log([1 if each.id == intent else 1e-6 for each in training.intents])

        self._bench.app.selector.classifier._fitted = fitted
        return await customer.say(words, **more)

    async def returning(self):
        customer, order = await self._new()
        await request(customer, order)
        return customer

    async def cancelling(self):
        customer, order = await self._new(delivered_on=None)
        await self.say(customer, "cancel", f"Please cancel order #{order} {EMAIL}")
        await customer.say("yes")
        return customer

    async def claiming(self):
        customer, order = await self._new()
        words = f"The lamp arrived broken, order #{order} {EMAIL}"
        await self.say(customer, "claim", words, attachment=Attachment("photo", f"shards-{order}"))
        await customer.tap("A replacement")
        return customer

    async def asking(self, question="Is the lamp dimmable?"):
        """The question becomes a request that an admin answers."""
        customer, _ = await self._new()
        await self.say(customer, "product", question)
        await customer.say("yes")
        return customer

    async def chatting(self, *messages):
        """The customer asks for a person, and then sends these messages."""
        customer, _ = await self._new()
        for text in "/human", *messages:
            await customer.say(text)
        return customer
