"""`cuzk bench`: kernels, stages and whole proofs, measured on this host."""
