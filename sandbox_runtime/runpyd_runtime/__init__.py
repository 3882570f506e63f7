"""The kernel that runs inside a sandbox. It uses the standard library only."""
