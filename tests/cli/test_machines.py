import json
import os
import platform
import subprocess
import sys

import pytest


def run(*arguments, before="", **environment):
    program = f"{before}\nfrom kinscore_cli.main import main\nmain()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)


def test_json_is_utf8_in_any_locale(tmp_path):
    path = tmp_path / "a.csv"
    rows = "".join(f"{at * 7 % 31},{['guéri', 'décédé'][at % 2]}\n" for at in range(60))
    path.write_text("age,outcome\n" + rows, encoding="utf-8")
    done = run("compare", path, path, "--label", "outcome", "--json", PYTHONIOENCODING="ascii")
    assert json.loads(done.stdout.decode())["classes"] == ["décédé", "guéri"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Polars checks only x86 processors")
def test_a_processor_without_avx2_is_told_what_to_install():
    # Polars asks the processor as it is imported. This gives it an old one's answer.
    old_processor = """
import importlib.util, pathlib, sys
path = pathlib.Path(importlib.util.find_spec("polars").origin).with_name("_cpu_check.py")
spec = importlib.util.spec_from_file_location("polars._cpu_check", path)
check = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(check)
flags = check._read_cpu_flags() | {"avx2": False}
check._read_cpu_flags = lambda: flags
"""
    done = run("schema", "draft", __file__, "--no-label", before=old_processor)
    assert done.returncode == 1 and b'pip install "polars[rtcompat]"' in done.stderr
