"""What each member would gain from each set of partners. `docs/forecast.md` gives the method."""
