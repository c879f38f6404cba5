"""From a revision to files that Python can import."""
