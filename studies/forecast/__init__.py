"""The forecast against real training, on rows that it never saw."""
