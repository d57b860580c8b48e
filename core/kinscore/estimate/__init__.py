"""The one estimate of a site, and the frame that pools those of all. It draws no noise and spends nothing.

columns, moments   all measurements of one quantity, weighed by their precision
shrinkage          how much of a gap between a site and the federation to believe
damping            what clipping took away
frame, pooling     what the sites share, and how it follows from their moments
site               a site's moments, shrunk towards the frame
classes, regression, shapes, stand_ins   what is read from those
"""
