"""From what a benchmark prints to metrics."""
