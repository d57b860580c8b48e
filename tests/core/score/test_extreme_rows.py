import numpy as np

import kinscore


def test_two_extreme_rows_do_not_make_alike_sites_differ():
    generator, sites = np.random.default_rng(0), {}
    for name in "ab":
        y = generator.integers(0, 2, 400)
        x = np.hstack([generator.normal(size=(400, 8)) + y[:, None], np.zeros((400, 3))])
        sites[name] = (x, y)
    (without,) = kinscore.compare(sites).pairs
    sites["b"][0][:2, 8:] = 1
    (with_them,) = kinscore.compare(sites).pairs
    assert abs(with_them.score - without.score) < 0.01
