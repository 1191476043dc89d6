"""The error that users can fix."""


class InputError(ValueError):
    """Bad data or a bad setting. The message names the cause; commands print it and nodes skip the frame."""
