"""Labels in a CSV or TSV: a row for each sample, by its file's name or else in order."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qcompiler.data.labels.catalogue import Catalogue
from qcompiler.data.labels.kinds import Text, read_text
from qcompiler.support.errors import UsageError, listing
from qcompiler.support.text import counted

SUFFIXES = (".csv", ".tsv")
# The likelier first: beside a `label`, a `text` is what was classified.
_HEADINGS = [
    "label",
    "labels",
    "labelid",
    "classid",
    "classindex",
    "class",
    "classname",
    "category",
    "target",
    "y",
    "transcript",
    "transcription",
    "text",
    "sentence",
]
_MOST_TITLE_ROWS = 8
_FILE_NAME = re.compile(r".+\.[A-Za-z]\w{1,3}")


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    where: str

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def label(self, column: int, width: int) -> Text:
        if any(self.cells[width:]):
            raise UsageError(f"{self.where} has {len(self.cells)} cells, not {width}: quote a label with a separator")
        if not self.cell(column):
            raise UsageError(f"{self.where} has no label")
        return Text(self.cell(column), self.where)


def holds_labels(table: Path, files: Sequence[Path], so_named: bool) -> bool:
    """For one that only lies beside the files. It may as well list their sizes, or the names of classes."""
    try:
        rows, catalogue = _read_rows(table), Catalogue(files)
    except UsageError:
        return so_named
    headed = any(_headed(row, range(len(row.cells))) is not None for row in rows[:_MOST_TITLE_ROWS])
    named = {cell for row in rows for cell in row.cells if cell in catalogue}
    about_them = not all(map(str.isdecimal, named)) or ((headed or so_named) and len(named) >= len(files))
    if so_named:
        return about_them or any(_FILE_NAME.fullmatch(cell) for row in rows for cell in row.cells)
    return about_them and headed


def labels_by_file(table: Path, files: Sequence[Path]) -> dict[Path, Text]:
    """For those of the files that it names, in its order. Every row must name one."""
    rows, catalogue = _read_rows(table), Catalogue(files)
    named = _file_column(rows, catalogue)
    names = (row.cell(named) for row in rows)
    start = next(index for index, name in enumerate(names) if name in catalogue or _FILE_NAME.fullmatch(name))
    header = rows[start - 1] if start and rows[start - 1].cell(named) and len(rows[start - 1].cells) > 1 else None
    width = len((header or min(rows[start:], key=lambda row: len(row.cells) < 2)).cells)
    column, labels = _label_column(header, rows[start], set(range(width)) - {named}), dict[Path, Text]()
    for row in rows[start:]:
        if (file := catalogue.find(row.cell(named), row.where)) is None:
            raise UsageError(f"{row.where}: '{row.cell(named)}' is not among the samples")
        label = row.label(column, width)
        if (first := labels.setdefault(file, label)).text != label.text:
            raise UsageError(f"{row.where} labels {file.name} '{label.text}', and {first.where} '{first.text}'")
    return labels


def labels_in_order(table: Path, count: int) -> list[Text]:
    """For samples that are stacked in one file, and so have no names."""
    rows = _read_rows(table)
    start = next(
        (i + 1 for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _headed(row, range(len(row.cells))) is not None), 0
    )
    header, rows = rows[start - 1] if start else None, rows[start:]
    if len(rows) != count:
        last = (rows[min(count, len(rows) - 1)] if rows else header or _Row([], str(table))).where
        raise UsageError(f"{last}: the file has {counted(len(rows), 'row')} of labels for {counted(count, 'sample')}")
    width = len((header or rows[0]).cells)
    numbers = {column for column in range(width) if all(row.cell(column).isdecimal() for row in rows)}
    column = _label_column(header, rows[0], set(range(width)) if header or len(numbers) != 1 else numbers)
    return [row.label(column, width) for row in rows]


def _read_rows(table: Path) -> list[_Row]:
    """Spreadsheets separate cells by commas, semicolons or tabs, whatever the file is called."""
    text = read_text(table)
    separators = "\t,;" if table.suffix.lower() == ".tsv" else ",;\t"
    separator = max(separators, key=lambda each: sum(each in line for line in text.splitlines()))
    reader, rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"), []
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(_Row(cells, f"{table}, row {reader.line_num}"))
    except csv.Error as error:
        raise UsageError(f"{table}, row {reader.line_num}: {error}") from None
    if not rows:
        raise UsageError(f"{table} is empty")
    return rows


def _file_column(rows: Sequence[_Row], catalogue: Catalogue) -> int:
    """The one that names most samples. Numbers come last: an index or a class may look like a numbered file."""
    columns = range(max(len(row.cells) for row in rows))
    names = [{row.cell(column) for row in rows if row.cell(column) in catalogue} for column in columns]
    if not any(names):
        raise UsageError(f"{rows[-1].where} names no sample, and nor does any other row: give a column of file names")
    return max(columns, key=lambda column: (not all(map(str.isdecimal, names[column])), len(names[column])))


def _label_column(header: _Row | None, first: _Row, columns: set[int]) -> int:
    if header and (headed := _headed(header, sorted(columns))) is not None:
        return headed
    filled = {column for column in columns if first.cell(column)}
    if len(filled) == 1:
        return filled.pop()
    if not filled:
        raise UsageError(f"{first.where} has no label")
    cells = listing((repr((header or first).cell(column)) for column in sorted(filled)), 6)
    raise UsageError(f"{(header or first).where}: any of {cells} could be the labels; head their column `label`")


def _headed(row: _Row, columns: Sequence[int]) -> int | None:
    headings = {re.sub(r"[\W_]", "", row.cell(column).casefold()): column for column in reversed(columns)}
    return next((headings[name] for name in _HEADINGS if name in headings), None)
