"""The one rule for how long to wait before trying a service again."""

from datetime import timedelta

FIRST_SECONDS = 0.5
LONGEST_SECONDS = 15.0


class Backoff:
    """The wait doubles after each failure, unless the service has asked for a particular wait."""

    def __init__(self, longest: float = LONGEST_SECONDS) -> None:
        self._longest = longest
        self.failures = 0

    def after(self, error: BaseException) -> float:
        """Count a failure, and return the seconds to wait. An error may have a `retry_after`."""
        self.failures += 1
        if asked := getattr(error, "retry_after", None):
            return asked.total_seconds() if isinstance(asked, timedelta) else float(asked)
        return delay(self.failures, self._longest)

    def reset(self) -> None:
        self.failures = 0


def delay(failures: int, longest: float = LONGEST_SECONDS) -> float:
    """Return the seconds to wait after this many failures in a row."""
    return min(FIRST_SECONDS * 2.0 ** min(failures - 1, 20), longest)
