"""How much of a mapping `schema map` gets right."""
