"""The cuzk prover."""
