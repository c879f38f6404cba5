"""Parse, match and fingerprint the code that the compiler generated."""
