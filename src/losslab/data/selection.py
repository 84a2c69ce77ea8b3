"""Which files are used, and what their names say of their classes and groups."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from losslab.data.listing import Entry, Listing
from losslab.data.names import class_name
from losslab.data.source import SPLIT_NAMES
from losslab.errors import UserError
from losslab.phrases import some


@dataclass(frozen=True)
class Selection:
    """docs/data.md explains each field. A list of one may be given as its item."""

    classes: Any = None
    include: Any = None
    exclude: Any = None
    label_pattern: str | None = None
    group_pattern: str | None = None

    @classmethod
    def among(cls, options: dict[str, Any]) -> tuple["Selection", dict[str, Any]]:
        """From a data config's options, with those that remain."""
        own = {each.name: options.get(each.name) for each in fields(cls)}
        return cls(**own), {key: value for key, value in options.items() if key not in own}

    @cached_property
    def class_names(self) -> list[str]:
        return [class_name(name) for name in _listed(self.classes)]

    @cached_property
    def _globs(self) -> list[re.Pattern[str] | None]:
        """A pattern may match from any folder on, and a folder takes its content along."""
        spelled = (
            "|".join(
                fnmatch.translate(f"{start}{glob.removeprefix('./').strip('/')}{end}")
                for glob in map(class_name, _listed(globs))
                for start in ("", "*/")
                for end in ("", "/*")
            )
            for globs in (self.include, self.exclude)
        )
        return [re.compile(text, re.IGNORECASE) if text else None for text in spelled]

    def excludes(self, path: str) -> bool:
        return bool(self._globs[1] and self._globs[1].match(class_name(path)))

    def keeps(self, path: str) -> bool:
        return not self.excludes(path) and not (self._globs[0] and not self._globs[0].match(class_name(path)))

    def apply(self, listing: Listing) -> Listing:
        entries = [entry for entry in listing.entries if self.keeps(entry.id)]
        skipped = {"file(s) by data.include or data.exclude": _left_out(listing.entries, entries)}
        if not entries:
            raise UserError(
                f"data.include={self.include} and data.exclude={self.exclude} leave none of the images in "
                f"{listing.origin}, such as {listing.entries[0].id!r}."
            )
        if self.label_pattern is not None:
            labels = _found("label", self.label_pattern, entries)
            entries = [entry._replace(label=label) for entry, label in zip(entries, labels, strict=True)]
        if self.group_pattern is not None:
            groups = _found("group", self.group_pattern, entries)
            entries = [
                entry._replace(group=group.casefold()) for entry, group in zip(entries, groups, strict=True)
            ]
            _refuse_divided(entries)
        present = sorted({entry.label for entry in entries})
        if wanted := set(self.class_names):
            if absent := sorted(wanted.difference(present)):
                raise UserError(
                    f"data.classes names {some(absent)}, but {listing.origin} has {some(present, 30)}."
                )
            skipped["image(s) of classes beside data.classes"] = [
                e.id for e in entries if e.label not in wanted
            ]
            entries = [entry for entry in entries if entry.label in wanted]
        else:
            _refuse_equal_numbers(listing, present)
        return replace(listing, entries=entries, skipped=listing.skipped | skipped, order=self.class_names)


def _listed(value: Any) -> list[str]:
    return (
        []
        if value is None
        else [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
    )


def _left_out(before: Sequence[Entry], after: Sequence[Entry]) -> list[str]:
    return (
        sorted({entry.id for entry in before} - {entry.id for entry in after})
        if len(after) < len(before)
        else []
    )


def _found(role: str, pattern: str, entries: Sequence[Entry]) -> list[str]:
    """The pattern's first group, in each file's name; or in its path, if the pattern has a slash."""
    try:
        compiled = re.compile(str(pattern))
    except re.error as error:
        raise UserError(f"data.{role}_pattern={pattern} is no regular expression: {error}.") from error
    texts = [entry.id if "/" in compiled.pattern else entry.id.rpartition("/")[2] for entry in entries]
    found = [match[min(1, compiled.groups)] if (match := compiled.search(text)) else "" for text in texts]
    if missed := [entry.id for entry, text in zip(entries, found, strict=True) if not text]:
        raise UserError(
            f"data.{role}_pattern={pattern} finds no {role} in {len(missed):,} of {len(entries):,} names: "
            f"{some(missed, 3)}. Mend the pattern, or leave them out with data.exclude."
        )
    return list(map(class_name, found))


def _refuse_divided(entries: Sequence[Entry]) -> None:
    first: dict[str | None, Entry] = {}
    for entry in entries:
        if (other := first.setdefault(entry.group, entry)).split != entry.split:
            raise UserError(
                f"The group {entry.group!r} has {other.id} in {SPLIT_NAMES[other.split]} and {entry.id} in "
                f"{SPLIT_NAMES[entry.split]}. Keep each group in one split, or have the splits drawn."
            )


def _refuse_equal_numbers(listing: Listing, labels: Sequence[str]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        with suppress(ValueError):
            if re.fullmatch(r"[+-]?[\d.,]+", label):
                spellings[float(label.replace(",", "."))].append(label)
    for names in spellings.values():
        if len(names) > 1:
            raise UserError(
                f"{listing.origin} has the labels {some(names)}, which are one number. Spell them alike, or "
                "list all the classes in quotes in data.classes if they differ."
            )
