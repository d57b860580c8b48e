"""Sources that declare the name and the type of each column."""
