"""Limits that every party checks before it allocates anything."""

MAX_SAMPLE_ROWS = 10_000
MAX_BLIND_SAMPLE_ROWS = 2_000
MAX_FEATURES = 4_096
"""Encoded columns: a category counts once for each of its values."""
MAX_CLASSES = 100
MAX_SITES = 512
