"""From a source's cells to rows under a schema."""
