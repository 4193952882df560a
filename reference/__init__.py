"""Known answers, shared by the tests and the benchmarks."""
