"""Checks kinscore's score, and the papers' claims, against real training. See docs/evidence/advice.md."""
