"""Groth16, written once over a back end."""
