from kinscore.report.fixes import fixes
from kinscore.result import ColumnDifference

UNIT = (ColumnDifference(column="weight", size=2, hint="another unit?"),)


def hinted(result, *pairs):
    changed = [
        pair.replace(columns=UNIT if pair.a + pair.b in pairs else (), swapped_classes=None)
        for pair in result.pairs
    ]
    return [(fix.sites, fix.text) for fix in fixes(result.replace(pairs=changed))]


def test_the_site_that_differs_from_all_others_is_the_one_to_check(study):
    assert hinted(study("ABCD"), "AC", "BC", "CD") == [(("C",), "check weight (another unit?).")]


def test_one_odd_pair_among_many_is_no_fault_of_either(study):
    assert hinted(study("ABCD"), "AC") == []


def test_of_two_sites_both_must_check(study):
    assert [sites for sites, _ in hinted(study("AB"), "AB")] == [("A", "B")]


def test_swapped_labels_are_put_to_the_site_that_all_such_pairs_share(study):
    first = fixes(study("ABCD"))[0]
    assert (first.sites, "swapped against A and B" in first.text) == (("D",), True)
