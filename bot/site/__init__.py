"""The pages that the service shows: its jobs, and the histories of its watched benchmarks."""
