"""The one kind of error that is shown to the owner without a traceback."""


class OperatorError(Exception):
    """Something that the owner can mend. The message names the cause and, if known, the cure."""


class MissingExtra(OperatorError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the `{extra}` extra. In the checkout: python3 start.py add {extra}. "
            f"Otherwise install Sportello again, with [{extra}] after its name."
        )
