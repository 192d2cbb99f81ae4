"""Other ways to label frames with the same model, which the benchmarks time beside framelake."""
