"""Comparisons and the papers' experiments, as lists of jobs."""

from dynaware.studies.comparison import Comparison, compare
from dynaware.studies.reproduction import Reproduction, reproduce

__all__ = ["Comparison", "Reproduction", "compare", "reproduce"]
