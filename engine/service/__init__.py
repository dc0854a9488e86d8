"""The ways into a running engine."""
