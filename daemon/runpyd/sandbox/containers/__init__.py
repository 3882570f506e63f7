"""Sandboxes as Docker or Podman containers."""

from runpyd.sandbox.containers.backend import ContainerBackend

__all__ = ["ContainerBackend"]
