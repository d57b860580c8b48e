"""What the coordinator carries between the authority and those who join."""
