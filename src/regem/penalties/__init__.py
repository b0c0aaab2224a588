"""Penalties R(β): each offers its value and its proximal map."""

from regem.penalties.base import Penalty
from regem.penalties.nuclear import Nuclear
from regem.penalties.sparse import L1, SparsePenalty

__all__ = ["L1", "Nuclear", "Penalty", "SparsePenalty"]
