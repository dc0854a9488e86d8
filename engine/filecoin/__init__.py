"""Filecoin's proofs: their inputs, statements, circuits and parameters."""
