"""The async client for Python programs. Import its names from `runpyd`."""

from runpyd.client.client import Client
from runpyd.client.results import Hits, Image, Output, Result, Tool

__all__ = ["Client", "Hits", "Image", "Output", "Result", "Tool"]
