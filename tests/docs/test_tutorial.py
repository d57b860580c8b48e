"""Follow the tutorial from start to finish, and find what it promises."""

import glob
import re
import shlex
from functools import partial
from pathlib import Path

from tests.commands import command, sit_down

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def test_the_tutorial_runs_and_finds_the_hospital_with_swapped_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).splitlines():
        words = [name for word in shlex.split(line)[1:] for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        status, output = command(*words, prepare=partial(sit_down, tmp_path))
        assert status == 0, (line, output)
    assert "Dale: the labels seem swapped" in output
    assert "What each member would gain" in Path("study.html").read_text(encoding="utf-8")

    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], {})
    advice = dict(line.split(" should train with: ") for line in capsys.readouterr().out.splitlines())
    assert advice.pop("Dale") == "nobody"
    assert len(advice) == 3
    assert "Dale" not in "".join(advice.values())
