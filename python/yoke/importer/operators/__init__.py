"""A rule for each ATen operator that Yoke imports as it is. The others are decomposed by PyTorch."""

from yoke.importer.operators import elementwise, images, indexing, layers, losses, random, reductions, views
from yoke.importer.operators.table import RULES

__all__ = ["RULES", "elementwise", "images", "indexing", "layers", "losses", "random", "reductions", "views"]
