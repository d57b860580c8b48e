"""The program that loads a workbook, under a bound on its memory.

calamine takes memory for every cell up to a sheet's last, and ends its process when there is none. So it has
a process of its own. That first sends the sheets' names. For each request of a sheet and a number of rows,
it then sends the sheet's height and width, lists of the rows that hold something, and an empty list.
It imports nothing of kinscore's, so that it starts quickly.
"""

import io
import pickle
import re
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

_ROW = re.compile(rb"""<(?:\w+:)?row(?=[\s>])(?:[^<>]*?\sr=["'](\d+))?[^<>]*+(?<!/)>""")
_PLACE = re.compile(rb"""(<(?:\w+:)?(?:row|c)\s(?:[^<>]*?\s)?r=["'][A-Za-z]*)(\d+)""")
_FEW_EMPTY_ROWS = 1000
_CELLS_AT_A_TIME = 100_000


def _without_empty_rows(content: bytes, bound: int) -> tuple[bytes, Sequence[int]]:
    """The workbook, and the number that each of its rows has in the file.

    One stray cell in the last row of a wide .xlsx sheet would take gigabytes, so its rows are moved together.
    """
    as_it_is = content, range(1, 2**32)
    if not content.startswith(b"PK"):
        return as_it_is
    archive, moved = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    if sum(part.file_size for part in archive.infolist()) > bound:
        raise MemoryError
    sheets = [name for name in archive.namelist() if re.search(r"worksheets/[^/]+\.xml$", name)]
    used = {number for name in sheets for number in _ROW.findall(archive.read(name))}
    if b"" in used or max(map(int, used), default=0) < len(used) + _FEW_EMPTY_ROWS:
        return as_it_is
    places = {number: b"%d" % place for place, number in enumerate(sorted(used, key=int), 1)}
    with zipfile.ZipFile(moved, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name in sheets:
                part = _PLACE.sub(lambda found: found[1] + places.get(found[2], found[2]), part)
            copy.writestr(name, part)
    return moved.getvalue(), list(map(int, places))


def _answers(path: Path, bound: int) -> Iterator[Any]:
    content, numbers = _without_empty_rows(path.read_bytes(), bound)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError:
        CalamineWorkbook.from_path(path)  # Only where it goes by the extension does calamine tell the cause.
        raise
    del content
    yield book.sheet_names
    load = lru_cache(1)(book.get_sheet_by_name)
    while True:
        name, most = pickle.load(sys.stdin.buffer)
        sheet = load(name, load_merged_cells=False)
        if sheet.start and sheet.end:
            yield numbers[sheet.end[0]], sheet.end[1] + 1
            # calamine leaves out the empty columns at the left.
            margin, empty = [""] * sheet.start[1], [""] * sheet.width
            rows = ((numbers[at], margin + row) for at, row in enumerate(sheet.iter_rows()) if row != empty)
            wanted = islice(rows, most)
            while part := list(islice(wanted, 1 + _CELLS_AT_A_TIME // (sheet.end[1] + 1))):
                yield part
        else:
            yield 0, 0
        yield []


def _main(path: Path, bound: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the rows.
        with suppress(ValueError):  # A lower bound holds already.
            resource.setrlimit(resource.RLIMIT_DATA, (bound, bound))
    output = sys.stdout.buffer
    try:
        for answer in _answers(path, bound):
            pickle.dump(answer, output)
            output.flush()
    except MemoryError:
        sys.exit(1)
    except BaseException as error:  # On some damaged files calamine panics, which is no Exception.
        pickle.dump(ValueError(str(error) or type(error).__name__), output)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
