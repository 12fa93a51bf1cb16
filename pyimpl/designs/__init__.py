"""Simulation designs: data whose true effects are known."""

from pyimpl.designs.base import Design, Draw
from pyimpl.designs.own import PlantedEffect
from pyimpl.designs.published import NieWager, PoorOverlap, WagerAthey
from pyimpl.designs.thesis import Thesis1, Thesis2, ThesisExample3, thesis_scenarios

__all__ = [
    "Design",
    "Draw",
    "NieWager",
    "PlantedEffect",
    "PoorOverlap",
    "Thesis1",
    "Thesis2",
    "ThesisExample3",
    "WagerAthey",
    "thesis_scenarios",
]
