"""What follows from measurements. It imports neither data nor noise, so no guarantee rests on it."""
