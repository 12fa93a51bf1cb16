"""Public data sets. README.md in this folder gives the credit and the licence of each."""

from importlib.resources import files
from typing import Literal, TypeAlias

import pandas as pd

from pyimpl.options import conform

Name: TypeAlias = Literal["pension_401k", "nsw_lalonde", "nsw_dw", "psid1", "psid2", "cps1"]


def load(name: Name) -> pd.DataFrame:
    """A fresh copy of a bundled data set. All but `pension_401k` are for non-commercial use."""
    with (files(__name__) / f"{conform(name, Name, 'name')}.csv").open("rb") as file:
        return pd.read_csv(file, float_precision="round_trip")
