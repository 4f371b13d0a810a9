"""People's time zones: finding one from a place or a time, and asking for it."""

from bot.runtime.time_zones.finding import find_zones, local_time, zone_name
from bot.runtime.time_zones.question import ask_zone, user_zone

__all__ = ["ask_zone", "find_zones", "local_time", "user_zone", "zone_name"]
