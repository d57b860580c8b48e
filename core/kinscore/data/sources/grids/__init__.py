"""Sources that are a grid of cells, with a table somewhere in it: text files and workbooks."""
