"""A Flower app that measures what each member gains from the partners that a study recommends."""
