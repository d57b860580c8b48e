"""The model can reach releases only. import-linter holds its imports; these tests hold the rest."""

import ast
import gc
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

from kinscore.privacy import stand_ins
from kinscore.rows import Rows
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.stand_ins import gather_releases
from tests.generated_sites import site

SETTINGS = Settings(sample="stand-in")


def releases_of(datasets):
    frame, own = local.build_frame(datasets, SETTINGS)
    return [gather_releases(each, frame, made, SETTINGS) for each, made in zip(datasets, own, strict=True)]


def reaches_rows(root, dataset):
    """Whether anything that `root` refers to, at any depth, is data or has a row for each of the site's."""
    seen, waiting = set(), [root]
    while waiting:
        found = waiting.pop()
        if id(found) in seen or isinstance(found, type | ModuleType):
            continue
        seen.add(id(found))
        if isinstance(found, Rows | FunctionType) or hasattr(found, "batches"):
            return True
        if isinstance(found, np.ndarray):
            if dataset.rows in found.shape:
                return True
            waiting.append(found.base)
        waiting += gc.get_referents(found)
    return False


def test_what_the_model_is_handed_holds_no_row():
    dataset = site(0, 101)
    releases = releases_of([dataset])[0]
    assert not reaches_rows(releases, dataset)
    for planted in (dataset, dataset.x[0], lambda: dataset):
        releases.frame.pooled["scatter"]["planted"] = planted
        assert reaches_rows(releases, dataset)


def test_the_model_imports_nothing_from_the_module_of_rows():
    sources = list(Path(stand_ins.__file__).parent.glob("*.py"))
    nodes = [node for source in sources for node in ast.walk(ast.parse(source.read_text()))]
    imported = {alias.name for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert "Releases" in imported
    assert not imported & {"Dataset", "Rows", "rows"}
    assert "kinscore.rows" not in modules


def test_draws_follow_from_the_releases_and_the_seed():
    first, second = releases_of([site(0, 50), site(0, 50)])
    assert first.generator(None).random() == first.generator(None).random()
    assert len({each.generator(seed).random() for each in (first, second) for seed in (1, 2)}) == 4
