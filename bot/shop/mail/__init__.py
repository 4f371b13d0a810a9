"""Email. A tool commits a row to `outbox`, and `sender` delivers it through `smtp`."""

from bot.shop.mail.smtp import Mailer, Settings, load

__all__ = ["Mailer", "Settings", "load"]
