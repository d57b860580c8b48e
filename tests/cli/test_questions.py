import io

import pytest

from kinscore.data.mapping import SiteMapping
from kinscore_cli.questions import settle

MAPPING = """check = "Is it Windows-1252?"
encoding = "cp1252"

[columns.ward.values]
check = "north"

# A comment of the owner's.
[columns.stay]
check = "Is 99 a code?"
missing = [99]
"""


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "mapping.toml"
    path.write_text(MAPPING)
    return path


def test_a_confirmed_guess_loses_its_check_line_and_nothing_else(path, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("what\nlater\nyes\n"))
    settle(path)
    assert [question.text for question in SiteMapping.load(path).questions] == ["Is it Windows-1252?"]
    assert path.read_text() == MAPPING.replace('check = "Is 99 a code?"\n', "")
    assert path.stat().st_mode & 0o077 == 0


def test_a_guess_can_be_corrected_in_an_editor(path, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("y\ne\n"))
    monkeypatch.setenv("VISUAL", "sed -i.old /99/d")
    settle(path)
    assert not SiteMapping.load(path).questions
    assert SiteMapping.load(path).of("stay").missing == ()


def test_without_a_terminal_the_questions_stay_open(path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\ny\n"))
    settle(path)
    assert path.read_text() == MAPPING
