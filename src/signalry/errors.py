"""The one exception that users are meant to see."""


class SignalryError(Exception):
    """Bad input or a failed run, with a message that names the cause and the mend."""
