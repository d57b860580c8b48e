"""What only whole rows show: people who repeat, a second unit, a further outcome. It serves drafts alone."""
