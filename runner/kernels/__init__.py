"""Generated code: reading, matching, diffing, and what it says about the cause."""
