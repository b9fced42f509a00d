"""A model against its export, a port of it or a narrower copy."""
