"""The one error that callers are meant to pass on to users."""


class ModelError(ValueError):
    """A model cannot be read or trained. The message is one line with the cause and the remedy."""
