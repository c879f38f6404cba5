"""Where a repro runs."""
