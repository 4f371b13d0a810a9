"""Defines the errors that are shown to the owner without a traceback."""


class OperatorError(Exception):
    """The owner can fix this error. Its message gives the cause and, if known, the remedy."""


class MissingExtra(OperatorError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the `{extra}` extra. In the checkout: python3 start.py add {extra}. "
            f"Otherwise install Sportello again, with [{extra}] after its name."
        )


def first_error(error: BaseException) -> BaseException:
    """Return the first error that an exception group holds, or else the error itself."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
