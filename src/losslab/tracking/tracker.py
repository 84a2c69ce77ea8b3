"""What a trial tells an experiment tracker."""

from pathlib import Path
from typing import Any


class Tracker:
    """The tracker that records nothing, and the base of those that do.

    The trial's folder is the record and a tracker only a view of it, so no method may raise, prompt or hang.
    """

    def start(
        self,
        *,
        folder: Path,
        output_dir: Path,
        run_id: str,
        name: str,
        config: dict[str, Any],
        history: list[dict[str, Any]],
    ) -> None:
        """Begin a trial. A resumed one comes with its earlier `run_id` and the epochs done as `history`."""

    def log_epoch(self, row: dict[str, Any]) -> None:
        """Record a row of history.csv, which has None where a value is undefined."""

    def finish(self, result: dict[str, Any], details: dict[str, Any] | None) -> None:
        """End the trial, with the content of result.json and, if there is one, of details.json."""

    def summarize(self, output_dir: Path) -> None:
        """Record the outcome of the whole study, once a sweep has ended."""
