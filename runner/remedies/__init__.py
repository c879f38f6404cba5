"""Check that both sides compute the same, and find a setting that wins the time back."""
