"""The values that cross between the bot and a runner, and that every other folder may use."""
