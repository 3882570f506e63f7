"""Signing in to remote servers. The SDK speaks OAuth; this package keeps its tokens and words its errors."""
