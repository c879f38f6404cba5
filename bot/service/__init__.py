"""The hosted bot: deliveries, tickets and the pages about them."""
