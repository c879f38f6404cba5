"""The order of a job's work: prepare the sides, compare them, search, and explain."""
