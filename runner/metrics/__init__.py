"""Turn what a benchmark prints into named numbers."""
