"""circom circuits, from the files that circom and snarkjs make."""
