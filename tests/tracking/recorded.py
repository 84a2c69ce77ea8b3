"""Reads back what the real W&B client recorded offline."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK = 32768
HEADER = struct.Struct("<IHB")  # checksum, length, kind
WHOLE, LAST = 1, 4


@dataclass
class Recorded:
    """One offline folder: a run from one start to its finish. A resumed run has several, with one id."""

    folder: Path
    id: str = ""
    name: str = ""
    project: str = ""
    entity: str = ""
    group: str = ""
    job_type: str = ""
    notes: str = ""
    tags: list[str] = field(default_factory=list)
    started: int = 0
    config: dict = field(default_factory=dict)
    history: list[dict] = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    kinds: set[str] = field(default_factory=set)
    exit_code: int | None = None

    def curve(self, key: str) -> list:
        return [row[key] for row in self.history if key in row]

    def file(self, key: str) -> Path:
        """The file of the table, image or page logged under `key`."""
        return self.folder / "files" / self.summary[key]["path"]

    def table(self, key: str) -> list[dict]:
        stored = json.loads(self.file(key).read_text(encoding="utf-8"))
        return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]


def recorded_runs(output_dir: Path) -> list[Recorded]:
    """All offline runs of a study, oldest first."""
    runs = map(_read, (output_dir / "wandb").glob("offline-run-*/*.wandb"))
    return sorted(runs, key=lambda run: run.started)


def _records(path: Path) -> Iterator[Record]:
    """A .wandb file is a LevelDB log of protobuf records, after a header of seven bytes."""
    data, at, pending = path.read_bytes(), 7, b""
    while at + HEADER.size <= len(data):
        if (left := BLOCK - at % BLOCK) < HEADER.size:
            at += left
            continue
        _, length, kind = HEADER.unpack_from(data, at)
        at += HEADER.size + length
        if at > len(data):
            return
        pending += data[at - length : at]
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""


def _merge(target: dict, items) -> dict:
    for item in items:
        *parents, key = item.nested_key or [item.key]
        node = target
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = json.loads(item.value_json)
    return target


def _read(path: Path) -> Recorded:
    run = Recorded(path.parent)
    for record in _records(path):
        kind = record.WhichOneof("record_type")
        run.kinds.add(kind)
        if kind == "run":
            about = record.run
            run.id, run.name, run.group = about.run_id, about.display_name, about.run_group
            run.project, run.entity, run.job_type = about.project, about.entity, about.job_type
            run.notes, run.tags, run.started = about.notes, list(about.tags), about.start_time.ToNanoseconds()
            _merge(run.config, about.config.update)
        elif kind == "config":
            _merge(run.config, record.config.update)
        elif kind == "history":
            run.history.append(_merge({}, record.history.item))
            run.summary.update(run.history[-1])
        elif kind == "summary":
            _merge(run.summary, record.summary.update)
        elif kind == "exit":
            run.exit_code = record.exit.exit_code
    return run
