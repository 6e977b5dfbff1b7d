"""A request that is turned down."""

from http import HTTPStatus


class RefusalError(Exception):
    """Its message is shown to the player or the researcher."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
