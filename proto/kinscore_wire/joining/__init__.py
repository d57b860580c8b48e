"""How a member joins: the authority invites, the member applies, and the authority admits."""
