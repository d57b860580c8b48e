"""A study from its submission to its result."""
