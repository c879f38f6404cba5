"""The durable queue between the bot and its runners."""
