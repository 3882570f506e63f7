"""What the user's code sees: proxies, helpers and the values that they return."""
