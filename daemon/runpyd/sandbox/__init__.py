"""Sandboxes: the backends that make them, the pool that keeps them warm, and the channel into them."""
