"""From one cell's text to a number, a date or a category."""
