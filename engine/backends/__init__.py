"""The arithmetic that proving needs, on CUDA or the CPU."""
