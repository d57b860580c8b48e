"""A new member's steps: apply for admission, and offer data under the federation's schema."""
