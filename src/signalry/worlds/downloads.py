"""Downloads one file over HTTP, and turns failures into readable errors.

Not `pooch.retrieve`: it limits no size, and KiloGram is pinned by git's hashes, which it lacks.
"""

from contextlib import ExitStack
from typing import IO, Any

from signalry.core import SignalryError, needing

TIMEOUT = 30  # seconds without data


def download(url: str, into: IO[bytes], **options: Any) -> None:
    """The options are those of `pooch.HTTPDownloader`."""
    with needing("pretrained", "Fetching data"):
        import pooch
        from requests import RequestException

    try:
        with ExitStack() as replies:  # pooch leaves a reply open unless it reads all of it
            hooks = {"response": lambda reply, **_: replies.enter_context(reply)}
            pooch.HTTPDownloader(timeout=TIMEOUT, hooks=hooks, **options)(url, into, None)
    except RequestException as error:
        reply = error.response
        cause = (
            f"no whole answer came ({type(error).__name__}); check the network"
            if reply is None
            else f"the server answered {reply.status_code} {reply.reason}"
        )
        raise SignalryError(
            f"cannot download {url}: {cause}. Fetch again, or pass --data"
        ) from error
