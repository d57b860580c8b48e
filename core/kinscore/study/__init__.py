"""The steps of a study, written once for `compare`, the site agent and the coordinator."""
