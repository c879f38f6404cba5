"""GitHub's side: threads in, replies out. Internal."""
