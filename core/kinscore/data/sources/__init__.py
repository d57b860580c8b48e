"""Readers: from a file, a query or an object in memory to named columns or images."""
