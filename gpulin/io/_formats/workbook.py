"""Spreadsheets, through calamine: xlsx, xls and ods."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from gpulin.io._cells import cell_text
from gpulin.io._fields import Request, listing, match_names
from gpulin.io._formats.dialect import MAX_TITLE_ROWS, Row
from gpulin.io._formats.grid import Grid
from gpulin.io._table import SAMPLE_ROWS, check_cells, numbered, sample_rows, up_to_a_fault
from gpulin.io._text_file import MAX_HELD_BYTES, TextFile

_ROWS_THAT_SIZE_A_SHEET = 100
_CELL = rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^>/]*+>'
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(?=[\s/>])([^>]*+)>")
_ODS_SIZE = re.compile(rb'number-(\w+-\w+)="([0-9]{1,9})"')
# It starts as a number does, to be taken for one in a row of totals.
_UNSAVED = "0 (a formula)\0"

Place = tuple[int, int]


class Workbook(Grid):
    def __init__(self, file: TextFile, request: Request, archive: zipfile.ZipFile | None) -> None:
        """`archive` is None for xls, whose sheets cannot be large."""
        from python_calamine import CalamineWorkbook

        self.file, self._archive = file, archive
        self._is_ods = bool(archive and "content.xml" in archive.namelist())
        if archive:
            size = sum(member.file_size for member in archive.infolist())
            file.check_unpacked(size)
            if size > MAX_HELD_BYTES:
                raise file.error(None, "unpacked, it is above the limit of 2 GiB. Save it as CSV.")
        file.binary.seek(0)
        with file.named_errors():
            self._book = file.enter_context(CalamineWorkbook.from_filelike(file.binary))
        self._cells = self._choose_sheet(request.sheet)
        filled = [row for row in self._cells if row[1]][:SAMPLE_ROWS]
        width = max((len(cells) for _, cells in filled), default=0)
        top = filled[: max(sample_rows(width), 50)]
        top = [(line, [*map(cell_text, x), *[""] * (width - len(x))]) for line, x in top]
        super().__init__(file, request, "xlsx", top, width)
        self._sheet_width = width

    def _choose_sheet(self, name: str | None) -> list[Row]:
        """The one named, or else the first that is not much smaller than another, as notes are."""
        sheets = [x for x in self._book.sheets_metadata if x.typ == type(x.typ).WorkSheet]
        titles = [x.name for x in sheets]
        if name is not None:
            if (position := match_names([name], titles)[0]) is None:
                raise self.file.error(None, f"there is no sheet {name!r} among {listing(titles)}.")
            return self._sheet(titles[position])
        titles = [x.name for x in sheets if x.visible == type(x.visible).Visible] or titles
        rows = {title: self._sheet(title) for title in titles}
        sizes = {x: sum(len(y) for _, y in rows[x][:_ROWS_THAT_SIZE_A_SHEET]) for x in titles}
        chosen = next((x for x in titles if 2 * sizes[x] >= max(sizes.values())), "")
        if sum(map(bool, sizes.values())) > 1:
            self.file.guess(f"only the sheet {chosen!r} is read", "sheet")
        return rows.get(chosen, [])

    def _sheet(self, title: str) -> list[Row]:
        """Its typed cells, without the empty ones that end a row."""
        merged, unsaved = self._scan_ods(title) if self._is_ods else ([], self._scan_xlsx(title))
        with self.file.named_errors():
            sheet = self._book.get_sheet_by_name(title, load_merged_cells=not self._is_ods)
            merged = merged if self._is_ods else sheet.merged_cell_ranges
            rows = sheet.to_python(False)
        # A value that spans rows is each one's. Beside the names of groups, it is one more name.
        groups = {top for (top, left), (bottom, right) in merged if top == bottom and left < right}
        for (top, left), (bottom, _) in merged:
            for row in rows[top + 1 : bottom + 1] if left < len(rows[0] if rows else ()) else ():
                row[left] = rows[top][left] if any(x != "" for x in row) else ""
            if top in groups and top + 1 == bottom < min(len(rows), MAX_TITLE_ROWS):
                rows[top][left : left + 1] = [""]
        for i, j in unsaved:
            rows += [[] for _ in range(i + 1 - len(rows))]
            rows[i] += [""] * (j + 1 - len(rows[i]))
            rows[i][j] = _UNSAVED
        for row in rows:
            while row and row[-1] == "":
                row.pop()
        return list(enumerate(rows, 1))

    def _scan_xlsx(self, title: str) -> list[Place]:
        """Refuse what calamine would allocate whole. Returns the formulas that have no value."""
        if not self._archive:
            return []
        with self.file.named_errors():
            book = ElementTree.fromstring(settings := self._member("xl/workbook.xml"))
            sheet = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == title)
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            links = ElementTree.fromstring(self._member("xl/_rels/workbook.xml.rels"))
            path = next(x.attrib["Target"] for x in links if x.get("Id") == link)
        xml = self._member(path[1:] if path.startswith("/") else f"xl/{path}")
        columns, rows, count = {b"A"}, {1}, 0
        for count, found in enumerate(re.finditer(_CELL, xml), 1):  # noqa: B007
            columns.add(found[1])
            rows.add(int(found[2]))
        last, bottom = max(columns, key=_column_number), max(rows)
        advice = f"The sheet {title!r} reaches to {last.decode()}{bottom}: delete its stray cells"
        check_cells(self.file, _column_number(last) * bottom, count, advice)
        if b"f>" not in xml and b"<f " not in xml:
            return []
        # Some programs write 0 for every formula, and ask for them all to be worked out.
        are_all_zero = b"fullCalcOnLoad" in settings and not re.search(rb"</f><v>[^0<]", xml)
        zero = b"0?" if are_all_zero else b""
        formula = rb"<f\b[^>]*+>(?:[^<]*+</f>)?(?:<v ?/>|<v>%s</v>)?</c>" % zero
        unsaved = (x for x in re.finditer(_CELL + formula, xml) if b't="str"' not in x[0])
        return [(int(x[2]) - 1, _column_number(x[1]) - 1) for x in unsaved]

    def _scan_ods(self, title: str) -> tuple[list[tuple[Place, Place]], list[Place]]:
        """The corners of merged cells, and formulas with no value. calamine tells neither."""
        xml, merged, unsaved = self._member("content.xml"), [], []
        wanted, sheet, row, next_row, column = self._book.sheet_names.index(title), -1, 0, 0, 0
        for found in _ODS_TAG.finditer(xml if b"-spanned" in xml or b":formula" in xml else b""):
            tag, attributes = found.groups()
            size = defaultdict(lambda: 1, {x: int(y) for x, y in _ODS_SIZE.findall(attributes)})
            if tag == b"table":
                sheet, next_row = sheet + 1, 0
            elif tag == b"table-row":
                row, next_row, column = next_row, next_row + size[b"rows-repeated"], 0
            elif sheet == wanted:
                end = (row + size[b"rows-spanned"] - 1, column + size[b"columns-spanned"] - 1)
                if end != (row, column):
                    merged.append(((row, column), end))
                is_empty = b"value-type" not in attributes and attributes.endswith(b"/")
                if is_empty and b":formula" in attributes:
                    unsaved.append((row, column))
                column += size[b"columns-repeated"]
        for row, column in unsaved:
            check_cells(self.file, (row + 1) * (column + 1), len(xml) // 50, "Delete stray cells")
        return merged, unsaved

    def _member(self, name: str) -> bytes:
        with self.file.named_errors():
            return self._archive.read(name) if self._archive else b""

    def _body(self, columns: Sequence[int]) -> Iterator[Any]:
        width = self._sheet_width
        rows = ((line, x and x + [""] * (width - len(x))) for line, x in self._cells)
        for kept in up_to_a_fault(self._kept(rows)):
            found = [[None if (x := cells[i]) == "" else x for _, cells in kept] for i in columns]
            for own in (x for x in found if _UNSAVED in x):
                message = "a formula has no saved value. Open the file and save it."
                raise self.file.error(kept[own.index(_UNSAVED)][0], message)
            yield numbered([line for line, _ in kept], found)


def _column_number(letters: bytes) -> int:
    return sum((x - ord("@")) * 26**i for i, x in enumerate(letters[::-1]))
