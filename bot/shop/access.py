"""The check with which an admin's tool starts."""

from bot.api import Context, Refused
from bot.locales import t


def require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(t("access.admins_only"))
