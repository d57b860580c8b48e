import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from kinscore_wire.program.audit import AuditLog, BrokenChainError, Outflow


@pytest.fixture
def log(tmp_path):
    log = AuditLog(tmp_path)
    for size in (1, 2, 3):
        log.record("sent", size=size, padding="x" * 3000)
    return log


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: [lines[0], lines[1].replace('"size": 2', '"size": 9'), lines[2]],
        lambda lines: [lines[0], lines[2]],
        lambda lines: [lines[1], lines[0], lines[2]],
        lambda lines: lines[:2],
        lambda lines: [],
    ],
    ids=["changed", "removed", "reordered", "tail cut", "emptied"],
)
def test_tampering_shows_and_later_entries_do_not_hide_it(log, edit):
    log.path.write_text("".join(edit(log.path.read_text().splitlines(keepends=True))))
    for _ in range(2):
        with pytest.raises(BrokenChainError):
            list(log.entries())
        log.record("sent")


def test_a_line_torn_by_a_crash_is_dropped(log):
    with log.path.open("a") as file:
        file.write('{"format": 1, "num')
    log.record("sent", size=4)
    assert [entry["size"] for entry in log.entries()] == [1, 2, 3, 4]


def test_concurrent_writers_keep_one_chain(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: AuditLog(tmp_path).record("sent", size=size), range(40)))
    assert sorted(entry["size"] for entry in AuditLog(tmp_path).entries()) == list(range(40))


def test_two_writers_that_take_turns_with_several_entries_keep_one_chain(tmp_path):
    logs = AuditLog(tmp_path), AuditLog(tmp_path)
    for turn in range(6):
        logs[turn % 3 == 0].record_each("sent", [{"size": 2 * turn}, {"size": 2 * turn + 1}])
    assert [entry["size"] for entry in logs[0].entries()] == list(range(12))


def test_the_first_message_of_a_kind_is_logged_at_once_and_the_rest_together(tmp_path):
    log = AuditLog(tmp_path)
    outflow = Outflow(log, study="s")
    for payload in (b"one", b"two", b"three"):
        outflow.note("share", "coordinator", payload)
    assert len(list(log.entries())) == 1
    outflow.close()
    assert [(entry["messages"], entry["size"], entry["digest"]) for entry in log.entries()] == [
        (1, 3, hashlib.sha256(b"one").hexdigest()),
        (2, 8, hashlib.sha256(b"twothree").hexdigest()),
    ]


@pytest.mark.parametrize("damage", [b"\xff\0", b"[]", b'{"number": 2}', b"two\nlines"])
def test_a_damaged_line_hides_no_other(log, damage):
    first, _, third = log.path.read_bytes().splitlines()
    log.path.write_bytes(b"\n".join([first, damage, third, b""]))
    assert [entry["size"] for entry in log.legible()] == [1, 3]
    assert "line 2" in next(str(found) for found in log.read() if isinstance(found, BrokenChainError))
