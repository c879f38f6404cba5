"""The GitHub client, and what a thread's references mean in git."""
