"""What is on the disk of a run's earlier starts, each of which the client keeps in a folder of its own.

`wandb sync` appends a run's offline folders to it one after another, and the last one sets its status.
"""

from pathlib import Path

from losslab.storage.atomic import write_text


class Segments:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._record = folder / "epochs" / run_id

    def last_epoch(self) -> int:
        """The last epoch that is uploaded or waits in an offline folder."""
        return int(self._record.read_text()) if self._record.exists() else 0

    def closed(self, last_epoch: int, *, online: bool) -> None:
        write_text(self._record, str(last_epoch))
        if online:  # the service now has everything, and syncing an older start would bring back its status
            for log in self._folder.glob(f"offline-run-*-{self._run_id}*/run-{self._run_id}.wandb"):
                log.with_suffix(".wandb.synced").touch()
