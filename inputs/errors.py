"""The two ways a job fails. Both messages are written for the user to read."""


class InputError(ValueError):
    """The request is wrong. The message names the cause and the fix."""


class ChoiceError(InputError):
    """The value of `key` is wrong, whatever the other choices are."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class ToolError(RuntimeError):
    """An outside program is missing or failed."""
