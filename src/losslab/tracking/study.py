"""What the study's summary run holds: the report's verdicts, scoreboards and heat maps."""

from html import escape
from pathlib import Path
from typing import Any

from losslab.report.command import write_report
from losslab.tracking.content import table

VERDICT, SCOREBOARD, HEAT_MAP = "study/verdict", "study/scoreboard", "study/heat_map"


def study_content(output_dir: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The summary values and the media. All comparisons share these keys, so a repeat leaves none stale."""
    groups = write_report(output_dir).groups
    records = [
        {"comparison": group.title, **dict(zip(group.header, row, strict=True))}
        for group in groups
        for row in group.rows
    ]
    columns = list(dict.fromkeys(column for record in records for column in record))
    if len(groups) == 1:
        columns = columns[1:]
    page = "".join(f"<h4>{escape(group.title)}</h4><p>{escape(group.verdict)}</p>" for group in groups)
    media = {
        VERDICT: {
            "kind": "html",
            "text": f'<meta charset="utf-8"><body style="font: 15px sans-serif">{page}',
        },
        SCOREBOARD: table(columns, [[record.get(column) for column in columns] for record in records]),
    }
    if captions := {str(group.heatmap.resolve()): group.title for group in groups if group.heatmap}:
        media[HEAT_MAP] = {"kind": "images", "captions": captions}
    return {"status": "finished", "verdict": " ".join(group.verdict for group in groups)}, media
