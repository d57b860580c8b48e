"""What a source past a limit costs before it is refused, and how libraries guess a text file's dialect."""

import csv
import gzip
import io
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

MOST_SECONDS, MOST_MB = 5, 500


def _write_oversized(folder):
    from PIL import Image

    from tests import workbooks
    from tests.core.data.sources import test_limits as made

    table = {(row, at): row * at % 17 if row else f"c{at}" for row in range(100) for at in range(200)}
    (folder / "png").mkdir()
    (folder / "nifti").mkdir()
    Image.new("1", (13_000, 13_000)).save(folder / "png" / "a.png")
    for name, content in {
        "nifti/a.nii.gz": gzip.compress(made.nifti((2000,) * 3)),
        "one-line.csv.gz": gzip.compress(b"1," * 10_500_000),
        "longest-line.csv.gz": gzip.compress(b"12," * 2_790_000),
        "110000-columns.csv": ("1.5," * 109_999 + "1\n").encode() * 20,
        "745-GiB.npz": made.npz((10**6, 10**5)),
        "three-far-cells.xls": workbooks.xls({name: {(2**16 - 1, 255): 1} for name in "abc"}),
        "last-row-of-200-columns.xls": workbooks.xls({"Data": table | {(2**16 - 1, 0): " "}}),
        **{
            f"{name}.{write.__name__}": write({"Data": table | {(2**20 - 1, column): " "}})
            for name, column in {"last-cell": 2**14 - 1, "last-row-of-200-columns": 0}.items()
            for write in (workbooks.xlsx, workbooks.xlsb, workbooks.ods)
        },
    }.items():
        (folder / name).write_bytes(content)


def refusals():
    """Returns whether each stayed within the targets."""
    within = True
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In a process of its own, as a child inherits its parent's peak of memory.
        subprocess.run([sys.executable, "-m", __spec__.name, "--write", folder], check=True)
        for path in sorted(folder.iterdir()):
            command = [sys.executable, "-m", "kinscore_cli", "schema", "draft", "--no-label", path]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            ) as child:
                said = child.stdout.read()
                usage = os.wait4(child.pid, 0)[2]
            seconds, mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
            outcome = "refused by a limit" if "limit" in said else "read to its end"
            print(f"{path.name:28} {outcome:19} {seconds:4.1f} CPU-s {mb:4.0f} MB")
            is_small = mb <= MOST_MB or "limit" not in said
            within &= seconds <= MOST_SECONDS and is_small and "Traceback" not in said
    return within


def _table(draw, separator):
    mark = "," if separator != "," and draw.random() < 0.5 else "."
    kinds = [
        lambda: draw.randint(0, 99),
        lambda: f"{draw.gauss(50, 20):.2f}".replace(".", mark),
        lambda: draw.choice(["St Mary's", "Ward 3 north", "ICU"]),
        lambda: draw.choice(["Smith, John", "O'Neil, Ann"]),
        lambda: draw.choice(["I10|E11", "I10|J45|E11"]),
        lambda: draw.choice(["", "", "7"]),
    ]
    columns = draw.choices(kinds, [4, 5, 2, 1, 1, 1], k=draw.randint(2, 7))
    text = io.StringIO()
    text.write("Export of ward data, 2024\n\n" * (draw.random() < 0.15))
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    if draw.random() < 0.8:
        writer.writerow(
            draw.choice(["c", "col ", "c_", "weight, kg "]) + str(at) for at in range(len(columns))
        )
    writer.writerows([cell() for cell in columns] for _ in range(draw.choice([6, 30])))
    return text.getvalue()


def _aligned(draw):
    width = draw.randint(2, 6)
    return "".join("".join(f"{draw.gauss(50, 30):9.1f}" for _ in range(width)) + "\n" for _ in range(30))


def _tally(title, cases, ours, libraries):
    right, lost = Counter(), Counter()
    for case in cases:
        is_ours_right = ours(*case)
        right["kinscore"] += is_ours_right
        for name, guess in libraries.items():
            try:
                is_right = guess(*case)
            except (csv.Error, AttributeError, UnicodeError):  # It gave no answer, or an impossible one.
                is_right = False
            right[name] += is_right
            lost[name] += is_ours_right and not is_right
    print(f"\n{title} of {len(cases):,} files")
    for name, count in right.items():
        print(f"{name:20} {count:5} right {lost[name]:4} wrong where kinscore is right")


def dialects():
    import charset_normalizer
    import clevercsv
    import duckdb

    from kinscore.data.form.layouts import _separator, text_layout
    from kinscore.data.mapping import SiteMapping

    def clever(separators):
        return lambda text, separator: clevercsv.Sniffer().sniff(text, separators).delimiter == separator

    def duck(text, separator):
        with tempfile.NamedTemporaryFile("w") as file, suppress(duckdb.Error):
            print(text, end="", file=file, flush=True)
            return duckdb.execute("SELECT Delimiter FROM sniff_csv(?)", [file.name]).fetchone() == (
                separator,
            )
        return False

    draw = random.Random(0)
    _tally(
        "The separator",
        [(_table(draw, separator), separator) for separator in ",;\t|" * 250]
        + [(_aligned(draw), " ") for _ in range(50)],
        lambda text, separator: _separator(text, ()) == separator,
        {
            "csv.Sniffer": lambda text, separator: csv.Sniffer().sniff(text, "\t;,| ").delimiter == separator,
            "CleverCSV": clever("\t;,| "),
            "CleverCSV, no space": clever("\t;,|"),
            "DuckDB": duck,
        },
    )
    encodings = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]
    words = ["Süd", "décédé", "µg/l", "°C", "€", "½", "año", "São", "±", "Ærø", "É", "ÄÖÜ"]
    texts = [
        f"a,b\n{row.format(word) * rows}"
        for word in words
        for row in ("1,{}\n", "{0} oui,2.5\n")
        for rows in (2, 40)
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")

        def ours(text, content):
            path.write_bytes(content)
            return content.decode(text_layout(path, (), SiteMapping()).encoding, "replace") == text

        def theirs(text, content):
            return (
                str(charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=10).best())
                == text
            )

        cases = [(text, text.encode(encoding)) for text in texts for encoding in encodings]
        _tally("The encoding", cases, ours, {"charset-normalizer": theirs})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        sys.exit(_write_oversized(Path(sys.argv[2])))
    is_within = refusals()
    dialects()
    sys.exit(0 if is_within else f"A refusal took more than {MOST_SECONDS} CPU-seconds or {MOST_MB} MB.")
