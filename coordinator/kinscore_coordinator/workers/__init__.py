"""Where the pairs' arithmetic runs."""
