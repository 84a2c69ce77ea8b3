"""The process that holds the W&B client: `python -m losslab.tracking.client`.

The client patches `sys.exit` and the console, starts threads, and has waits with no time limit. Here none of
that reaches a trial. Each line of input is a request in JSON, and gets one line in reply. The process ends
after its first error, when the client's state is unknown, and at the end of its input.
"""

import faulthandler
import io
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import wandb

from losslab.tracking.credentials import has_credentials
from losslab.tracking.segments import Segments

QUIET: dict[str, Any] = {
    "console": "off",
    "quiet": True,
    "silent": False,  # wandb-core reports a refused upload in no other way than a printed warning
    "show_warnings": True,
    "save_code": False,
    "disable_git": True,
    "symlink": False,
    "use_dot_wandb": False,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_save_requirements": False,
}


class Client:
    """One W&B run at a time. Its public methods are the requests."""

    def __init__(self) -> None:
        self.run: wandb.Run | None = None
        self._last_epoch = 0
        self._printed = io.StringIO()

    def open(self, settings: dict[str, Any], config: dict[str, Any], timeout: float) -> dict[str, Any]:
        self._printed = sys.stderr = io.StringIO()
        mode = settings.get("mode") or wandb.setup().settings.mode
        keyless = mode == "online" and not has_credentials()
        self.run = run = wandb.init(
            config=config,
            settings=wandb.Settings(
                **{**QUIET, **settings, "mode": "offline" if keyless else mode},
                resume="allow",
                reinit="create_new",
                allow_val_change=True,
                init_timeout=timeout,
                finish_timeout=timeout,
                finish_timeout_raises=True,
                stop_fn=lambda: None,
                backup_sync_dir_fn=lambda folder: None,  # makes finish() wait until the log is on the disk
            ),
        )
        run.define_metric("epoch", hidden=True)
        for section in ("train", "val", "time"):
            run.define_metric(f"{section}/*", step_metric="epoch")
        self._last_epoch = _segments(run).last_epoch() if run.offline else run.summary.get("epoch", 0)
        return {"url": run.url if _online(run) else None, "offline": run.offline, "keyless": keyless}

    def log(self, values: dict[str, Any]) -> None:
        assert self.run
        if values["epoch"] > self._last_epoch:  # a resumed run already has the earlier ones
            self.run.log(values)
            self._last_epoch = values["epoch"]

    def close(self, summary: dict[str, Any], media: dict[str, dict[str, Any]], exit_code: int) -> None:
        assert self.run
        run, self.run = self.run, None
        if media:
            run.log({key: _as_media(**item) for key, item in media.items()})
        run.summary.update(summary)
        run.finish(exit_code)
        if "Fatal error while uploading" in self._printed.getvalue():
            raise ConnectionError("the service refused the upload")
        if not run.disabled:
            _segments(run).closed(self._last_epoch, online=_online(run))


def _online(run: wandb.Run) -> bool:
    return not (run.offline or run.disabled)


def _segments(run: wandb.Run) -> Segments:
    return Segments(Path(run.settings.wandb_dir), run.id)


def _as_media(kind: str, **content: Any) -> Any:
    if kind == "images":
        return [wandb.Image(path, caption=caption) for path, caption in content["captions"].items()]
    if kind == "html":
        return wandb.Html(content["text"], inject=False, data_is_not_path=True)
    table = wandb.Table(columns=content["columns"], data=content["rows"], allow_mixed_types=True)
    if kind == "table":
        return table
    fields = {column: column for column in content["columns"]}
    return wandb.plot_table(content["chart"], table, fields, {"title": content["title"]})


def serve(patience: float) -> None:
    """Answer requests, and die if one takes longer than `patience` seconds."""
    # A scheduler signals every process of a job, and this one must outlive the trial to report its end.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # wandb-core inherits the standard streams, and would hold the pipes open after this process's death.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)

    client = Client()
    for line in requests:
        faulthandler.dump_traceback_later(patience, exit=True, file=nowhere)
        try:
            request = json.loads(line)
            reply = getattr(client, request.pop("do"))(**request) or {}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        with suppress(BrokenPipeError):
            replies.write(json.dumps(reply) + "\n")
        if "error" in reply:
            os._exit(1)  # the client's exit hook would wait for the service
        faulthandler.cancel_dump_traceback_later()

    faulthandler.dump_traceback_later(patience, exit=True, file=nowhere)
    if client.run:  # the trial's process was killed
        client.close({"status": "interrupted"}, {}, exit_code=1)
    wandb.teardown()


if __name__ == "__main__":
    serve(float(sys.argv[1]))
