"""Blind mode: the transport solved on secret shares."""
