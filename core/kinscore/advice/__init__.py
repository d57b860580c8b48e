"""What the sites should do: the forecast, the verdicts and the groups."""
