"""One call of `explore`: its schedule, its verdict and its checkpoint."""
