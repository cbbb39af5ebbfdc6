"""The errors that users are meant to read."""


class InputError(ValueError):
    """A file, option or model that cannot be used. The message is one line and names the cause."""


class ModelUnavailableError(InputError):
    """A catalogue model whose weights could not be fetched."""
