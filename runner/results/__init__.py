"""Compare what two sides computed, as against how long they took."""
