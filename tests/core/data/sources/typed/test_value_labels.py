import numpy as np
import pandas as pd
import pyreadstat
import pytest

import kinscore
from kinscore.data.draft.merge import merge
from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError

NUMBER = "columns.x = { low = -9, high = 99 }"
HEALTH = {1: "excellent", 5: "very poor"}


@pytest.fixture
def labelled(tmp_path):
    def labelled(codes, labels, name="a.dta"):
        frame = pd.DataFrame({"x": codes, "dead": np.arange(len(codes)) % 2})
        pyreadstat.write_dta(frame, tmp_path / name, variable_value_labels={"x": labels})
        return tmp_path / name

    return labelled


@pytest.mark.parametrize("middle", ["..", ".", "in between"])
def test_codes_that_share_a_label_stay_apart(middle, labelled, read, drafted):
    path = labelled([1, 2, 3, 4, 5] * 8, HEALTH | dict.fromkeys([2, 3, 4], middle))
    for schema in (drafted(path, label="dead")[0], f'columns.x.categories = [1, 2, 3, 4, 5, "{middle}"]'):
        assert len(np.unique(read(path, schema).x, axis=0)) == 5


@pytest.mark.parametrize(
    "label",
    ["Refused", "Don\u2019t know", "8. Not asked", "DK/NA", "Prefer not to say", "weiß nicht", "Missing (8)"],
)
def test_a_label_that_means_no_answer_makes_a_gap(label, labelled, read, drafted):
    path = labelled([0, 7, 8, 3] * 10, {0: "never", 7: "every day", 8: label})
    for schema in (NUMBER, drafted(path, label="dead")[0]):
        found = read(path, schema)
        np.testing.assert_array_equal(found.x[:4, 0], [0, 7, np.nan, 3])
        assert "is missing" in found.warnings
    assert read(path, NUMBER, "columns.x.values = { 8 = 8 }").x[2, 0] == 8


@pytest.mark.parametrize(
    ("labels", "categories"),
    [
        ({1: "Granted", 2: "Refused"}, {"Granted", "Refused"}),
        ({1: "Yes", 2: "No", 3: "Refused"}, {"Yes", "No"}),
        ({1: "Agree", 2: "Not sure", 3: "Disagree", 9: "No answer"}, {"Agree", "Not sure", "Disagree"}),
        ({1: "Unknown primary", 2: "Missing teeth", 3: "None"}, {"Unknown primary", "Missing teeth", "None"}),
    ],
)
def test_only_what_is_no_answer_is_left_out_of_the_categories(labels, categories, labelled, drafted):
    assert (
        set(drafted(labelled(list(labels) * 12, labels), label="dead")[0].columns["x"].categories)
        == categories
    )


def test_a_schema_that_lists_such_a_label_keeps_it(labelled, read):
    path = labelled([1, 9], {1: "Yes", 9: "Don't know"})
    assert read(path, """columns.x.categories = ["yes", "don't know"]""").x.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "other", [{1: "very poor", 5: "excellent"}, {1: "1. Poor", 5: "5. Excellent health"}]
)
def test_a_scale_that_runs_the_other_way_is_refused_until_it_is_turned(other, labelled, read, drafted):
    codes = np.array([1, 1, 2, 3, 4, 5] * 10)
    sites = {"a": labelled(codes, HEALTH), "b": labelled(6 - codes, other, "b.dta")}
    with pytest.raises(InputError, match=r'b\.dta, column "x": its labels are .*scale = -1 and offset = 6'):
        kinscore.compare(sites, label="dead")
    schema = Schema.from_toml(drafted(sites["a"], label="dead")[0].to_toml(), "schema")
    turned = "columns.x = { scale = -1, offset = 6 }"
    assert read(sites["b"], schema, turned).x[:, 0].tolist() == codes.tolist()
    kinscore.compare(
        dict(reversed(sites.items())), label="dead", mappings={"b": SiteMapping.from_toml(turned, "")}
    )
    merged, conflicts = merge({"a": schema, "b": drafted(sites["b"], label="dead")[0]})
    assert merged.scale_ends == {"x": HEALTH} and "has the labels" in " ".join(conflicts)


def test_ends_in_other_words_are_reported_and_amounts_are_no_ends(labelled, read):
    schema = NUMBER + '\nscale_ends.x = { 1 = "excellent", 5 = "very poor" }'
    assert "runs the same way" in read(labelled([1, 3, 5], {1: "sehr gut", 5: "mies"}), schema).warnings
    assert read(labelled([1, 3, 5], {1: "1 or less", 5: "5 or more"}), schema).warnings == ""
