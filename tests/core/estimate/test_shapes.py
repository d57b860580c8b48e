import math

import numpy as np

from kinscore.estimate.shapes import bin_values
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import site


def test_each_recorded_value_is_counted_at_the_nearest_of_the_bins_values():
    dataset = site(0, 200)
    frame = local.build_frame([dataset], Settings(rho=math.inf))[0]
    counts = np.rint(200 * frame.histograms.shares).astype(int)
    for column, values, found in zip(dataset.x.T, -2 + 20 * bin_values(frame), counts, strict=False):
        nearest = values[np.abs(column[~np.isnan(column), None] - values).argmin(axis=1)]
        assert sorted(np.repeat(values, found)) == sorted(nearest)
