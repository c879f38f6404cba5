"""Time two sides, and compute the verdict from the runs and the objections to them."""
