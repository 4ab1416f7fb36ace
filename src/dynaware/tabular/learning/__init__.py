"""Learns a policy from a simulator or a log, and says how far it can be trusted."""

from dynaware.tabular.learning.simulator import Simulator

__all__ = ["Simulator"]
