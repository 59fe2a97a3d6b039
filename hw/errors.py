"""The two ways a job fails. Both messages are written for the user to read."""


class InputError(ValueError):
    """The request is wrong. The message names the cause and the fix."""


class ToolError(RuntimeError):
    """An outside program is missing or failed."""
