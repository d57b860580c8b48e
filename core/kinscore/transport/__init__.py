"""Solvers for optimal transport between two samples."""
