"""From two ends that differ to a commit and a hunk."""
