"""What the servers offer: their tools' docs, signatures and result shapes, and search over them."""

from runpyd.upstream.catalog.catalog import Catalog
from runpyd.upstream.catalog.source import Source

__all__ = ["Catalog", "Source"]
