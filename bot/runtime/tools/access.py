"""The check with which an admin's tool starts."""

from bot.locales import t
from bot.runtime.tools.context import Context
from bot.runtime.tools.definition import Refused


def require_admin(ctx: Context) -> None:
    if not ctx.user.is_admin:
        raise Refused(t("access.admins_only"))
