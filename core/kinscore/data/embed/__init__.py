"""Encoders that turn images and very wide rows into short ones."""
