"""Guessing how a source is written. Every guess goes into a mapping, and the readers go by that alone."""
