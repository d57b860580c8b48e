"""Stand-in rows: a sample drawn from a model of a site's noised statistics. `docs/stand-ins.md` describes it.

This package is handed `Releases` and nothing else, and imports nothing that reads data or adds noise. So all
that it returns is post-processing, and the guarantee does not rest on any arithmetic in it.

    releases     what the model may know
    bins         where a number's histogram has its bins
    shrinkage    how much of an observed difference to believe
    marginals    each column's distribution
    dependence   the covariance, and where the classes lie
    drawing      rows that fit all of these
"""
