"""A site's steps in a study, and what it keeps of one."""
