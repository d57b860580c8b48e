"""A linear or logistic model as a plain file, and the figures that say how well it predicts."""

from kinscore.model.coefficients import Model
from kinscore.model.performance import Comparison, Performance, Validation

__all__ = ["Comparison", "Model", "Performance", "Validation"]
