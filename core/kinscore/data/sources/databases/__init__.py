"""Sources that answer a query."""
