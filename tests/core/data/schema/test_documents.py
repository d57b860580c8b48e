import pytest

from kinscore.data.mapping import SiteMapping
from kinscore.data.schema import Schema, documents
from kinscore.errors import InputError


@pytest.mark.parametrize("kind", [Schema, SiteMapping])
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("a" + ".a" * 20_000 + " = 1", "8 parts"),
        ("[a" + ' . "b.c"' * 9 + "]", "8 parts"),
        ("".join(f"k{at}.a.b.c = 1\n" for at in range(40)), "100 tables"),
        ("a = [" + "1," * 2000 + "]", "1,000 values"),
        ("#" * (16 * 2**20 + 1), "16 MB"),
    ],
    ids=range(5),
)
def test_a_document_past_a_limit_is_refused_by_its_name(kind, text, limit, saved, monkeypatch):
    monkeypatch.setattr(documents, "MAX_TABLES", 100)
    monkeypatch.setattr(documents, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match=f"limit of.* {limit}"):
        kind.load(saved(text, "study.toml"))


def test_dots_in_names_texts_and_comments_are_no_parts_of_a_key():
    dots = "a" + ".a" * 20
    text = f'# {dots}\n[columns."{dots}"]\ncategories = [\'{dots}\', """\n{dots}b""", "\\"{dots}"]'
    assert len(Schema.from_toml(text, "").columns[dots].categories) == 3
