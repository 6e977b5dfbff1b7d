"""What runs and studies have in common for Python users. Torch loads only when agents do."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from signalry.core import Location, flatten
from signalry.experiments.folders import ExperimentFolder

if TYPE_CHECKING:
    from pandas import DataFrame

F = TypeVar("F", bound=ExperimentFolder[Any, Any])


class Experiment(Generic[F]):
    _folder_type: type[F]

    def __init__(self, path: Location) -> None:
        self.path = Path(path)
        self._folder = self._folder_type(self.path)
        self._config = self._folder.config()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, resolved."""
        settings: dict[str, Any] = self._config.model_dump()
        return settings

    def to_frame(self) -> "DataFrame":
        """A row for each validation of a run, or for each system and round of a study."""
        from pandas import DataFrame

        return DataFrame(list(map(flatten, self._rows())))

    def _rows(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError
