import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource, sys
from kinscore_wire.program.heap import keep_freed_memory
if sys.argv[1] == "keep":
    keep_freed_memory()
for turn in range(2):
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    messages = [b"x" * (size << 20) for size in [4] * 8]
    del messages
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_a_second_batch_of_large_messages_needs_no_fresh_pages():
    kept, returned = (
        int(subprocess.check_output([sys.executable, "-c", PROGRAM, way])) for way in ("keep", "")
    )
    assert kept < returned / 4
