"""Matching one site's names, codes and units to a schema's. These are guesses, for a person to review."""
