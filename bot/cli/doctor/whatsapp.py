"""This check tests the WhatsApp settings against Meta. It sends no message."""

from collections.abc import AsyncIterator

from bot.channels.whatsapp import settings as whatsapp
from bot.channels.whatsapp.client import AccountError, ApiError, Client, Refused
from bot.cli.doctor.findings import Finding
from bot.cli.settings import Settings


async def account(settings: Settings) -> AsyncIterator[Finding]:
    if (account := whatsapp.load(settings.home)) is None:
        yield Finding("It is off.")
        return
    try:
        number = await Client(account).phone_number()
    except ApiError as error:
        yield Finding(str(error), _remedy(error))
        return
    name, phone = number.get("verified_name", "?"), number.get("display_phone_number", "?")
    yield Finding(f"It is {name}'s number, {phone}.")
    yield Finding(f"Meta must post to an HTTPS address for {settings.webhook_listen}/whatsapp.")
    if account.template:
        yield Finding(f"After 24 hours, a customer gets the template {account.template}.")
    else:
        yield Finding("No template is set, so after 24 hours news waits until the customer writes.")


def _remedy(error: ApiError) -> str:
    if "appsecret_proof" in str(error):
        return "Put the secret of the token's app in SPORTELLO_WHATSAPP_SECRET."
    if isinstance(error, AccountError | Refused):
        return "Check SPORTELLO_WHATSAPP_TOKEN and _PHONE_ID. A temporary token lasts only hours."
    return "Check the network, and SPORTELLO_WHATSAPP_URL if you set it."
