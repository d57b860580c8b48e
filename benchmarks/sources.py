"""What a source past a limit costs before it is refused, and how libraries guess a text file's dialect."""

import csv
import gzip
import io
import os
import random
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from kinscore.errors import InputError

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
            is_cheap = (seconds <= MOST_SECONDS and mb <= MOST_MB) or "limit" not in said
            within &= is_cheap and "Traceback" not in said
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


def _tally(title, cases, ways):
    print(f"\n{title} of {len(cases):,} files")
    for name, is_right in ways.items():
        right = 0
        for case in cases:
            with suppress(csv.Error, InputError, UnicodeError, TypeError):  # No answer, or an impossible one.
                right += is_right(*case)
        print(f"{name:20} {right:5} right")


def dialects():
    import chardet
    import charset_normalizer

    from kinscore.data.form.layouts import _separator, detected

    draw = random.Random(0)
    _tally(
        "The separator",
        [(_table(draw, separator), separator) for separator in ",;\t|" * 250]
        + [(_aligned(draw), " ") for _ in range(50)],
        {
            "kinscore": lambda text, separator: _separator(text, ()) == separator,
            "csv.Sniffer": lambda text, separator: csv.Sniffer().sniff(text, "\t;,| ").delimiter == separator,
        },
    )
    libraries = {
        "chardetng": lambda content: detected([content]),
        "chardet": lambda content: chardet.detect(content)["encoding"],
        "charset-normalizer": lambda content: charset_normalizer.detect(content)["encoding"],
    }
    for title, words in {
        "words": "Süd décédé año São Ærø männlich Größe Zürich niño café Não Sí Genève Malmö fièvre médio",
        "signs": "µg/l °C € ½ ± m² £ §",
    }.items():
        rows = ("1,{}\n", "{} oui,2.5\n", "61.0,{}\n45.0,Nord\n")
        texts = [
            f"age,ward\n{row.format(word) * count}"
            for word in words.split()
            for row in rows
            for count in (2, 400)
        ]
        ways = {
            name: lambda text, content, guess=guess: content.decode(guess(content)) == text
            for name, guess in libraries.items()
        }
        _tally(f"Windows-1252 by its {title}", [(text, text.encode("cp1252")) for text in texts], ways)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        sys.exit(_write_oversized(Path(sys.argv[2])))
    is_within = refusals()
    dialects()
    sys.exit(0 if is_within else f"A refusal took more than {MOST_SECONDS} CPU-seconds or {MOST_MB} MB.")
