"""Every draw of noise, and all that it depends on. `docs/privacy.md` derives the sensitivities.

    queries      the table of all that a site measures, with each query's share of rho
    budget       makes each measurement once, and refuses to overspend
    sums         what each query adds up, and how far one person can move it
    matching     the one query that is no sum
    censoring    the rows that stand for a site at a horizon
    scaling      the maps of single rows that come before any clipping
    clipping     balls and their radii
    noise        the sampler
    accounting   what rho means for one person

Code outside this folder chooses a query's public parameters, such as a centre or a radius, from earlier
measurements. It also passes in a few functions of single rows, such as a residual, which are clipped here.
"""
