"""Pages that are one file each, with no script and nothing loaded from elsewhere."""

import io
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from losslab.phrases import printable


def fill(template: str, **values: Any) -> str:
    loader = PackageLoader("losslab.report", "templates")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"printable": printable, "thousands": "{:,}".format}
    page = environment.get_template(template).render(**values)
    return page.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode


def inline(image: Image.Image, *, exact: bool = False) -> str:
    """A data URI. A small image, or one whose every pixel matters, is stored without loss."""
    kind, buffer = "png" if exact or max(image.size) <= 64 else "jpeg", io.BytesIO()
    image.save(buffer, kind, quality=80, compress_level=3)
    return f"data:image/{kind};base64,{b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class Shown:
    """An image in a strip."""

    uri: str
    title: str
    name: str
