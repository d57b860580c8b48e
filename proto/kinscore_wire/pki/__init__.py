"""Keys, certificates and the roster: who is who in a federation."""
