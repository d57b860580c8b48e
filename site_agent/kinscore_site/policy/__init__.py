"""What a site offers, to whom and on which terms, and who has approved that."""
