"""People's words go to a model on another machine only if the user has named its host."""

from signalry.core import SignalryError
from signalry.core.address import Address, is_url


def check_may_hear(listener: str, source: str, send_words_to: str | None) -> None:
    """For a listener that is about to hear people's words. `source` says how it would."""
    if not is_url(listener) or (address := Address.of("listener", listener)).is_local:
        return
    if (send_words_to or "").strip().lower() != address.host:
        raise SignalryError(
            f"{source}, so their words would be sent to {address.host}. If they agreed to that, "
            f"add --send-words-to {address.host} (in Python or a config file, send_words_to)"
        )
