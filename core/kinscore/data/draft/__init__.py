"""Schemas drafted from data, for a person to review."""
