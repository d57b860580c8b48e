"""A member's model: its own exact rows update what its peers released."""
