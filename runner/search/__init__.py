"""Find the commit and the hunk that changed a number."""
