"""`losslab predict`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from losslab.data.files import by_kind, is_image, other_format
from losslab.data.images import find_images
from losslab.errors import UserError
from losslab.inference.predictor import Predictor, check_output
from losslab.records.images import CONFIDENCE_DIGITS
from losslab.storage.atomic import atomic_path
from losslab.storage.tables import write_csv
from losslab.terminal import Bar


def predict_files(
    trial: Path, images: Sequence[Path], out: Path, *, top_k: int, embeddings: Path | None, device: str | None
) -> None:
    files, others = find_images(images)
    passed_over = (
        f"Passed over {len(others):,} file(s) that losslab does not read: {by_kind(others)}."
        if others
        else ""
    )
    if not files:
        raise UserError(f"There are no images in {', '.join(map(str, images))}. {passed_over}".strip())
    predictor = Predictor.load(trial, device=device)
    if not 1 <= top_k <= len(predictor.classes):
        raise UserError(
            f"--top-k {top_k} should be from 1 to the number of classes, {len(predictor.classes)}."
        )
    for path in filter(None, (out, embeddings)):
        check_output(path, predictor.path)
        if is_image(path.name) or embeddings == out:
            raise UserError(
                f"{path} would be overwritten. Give --out a .csv file, and --embeddings a .npy file."
            )
    unreadable = 0

    def rows(vectors: BinaryIO | None) -> Iterator[list[object]]:
        nonlocal unreadable
        for done, (file, each) in enumerate(zip(files, predictor.stream(files), strict=True), 1):
            bar.move(done, f"{done:,} of {len(files):,} images")
            if isinstance(each, UserError):
                unreadable += 1
                print(each, file=sys.stderr)
                continue
            row: list[object] = [str(file), each.label, round(each.confidence, CONFIDENCE_DIGITS)]
            for index in np.argsort(-each.probabilities, kind="stable")[1:top_k] if top_k > 1 else ():
                row += [predictor.classes[index], round(float(each.probabilities[index]), CONFIDENCE_DIGITS)]
            if vectors:
                vectors.write(each.embedding.tobytes())
            yield row
        if unreadable == len(files):
            raise UserError("No image could be read, so nothing was written.")

    ranks = (f"{column}_{rank}" for rank in range(2, top_k + 1) for column in ("predicted", "confidence"))
    with ExitStack() as stack:
        bar = stack.enter_context(Bar(len(files)))
        vectors = (
            stack.enter_context(stack.enter_context(atomic_path(embeddings)).open("wb"))
            if embeddings
            else None
        )
        _write_header(vectors, len(files), predictor.model.embedding_size)
        write_csv(out, ["id", "predicted", "confidence", *ranks], rows(vectors))
        _write_header(vectors, len(files) - unreadable, predictor.model.embedding_size)
    print(f"Wrote {len(files) - unreadable:,} predictions to {out}")
    if passed_over:
        print(passed_over, file=sys.stderr)
    if unreadable := unreadable + sum(map(bool, map(other_format, others))):
        raise UserError(f"{unreadable:,} image(s) could not be read. They are named above.")


def _write_header(file: BinaryIO | None, rows: int, width: int) -> None:
    """NumPy pads the header so that the number of rows can be rewritten in place."""
    if file:
        file.seek(0)
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)}
        )
