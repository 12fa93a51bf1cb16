"""`lm` as `OLS`."""

from causal_parity.migration.capture import Record
from causal_parity.migration.translation import Table, Translation
from pyimpl.ols import OLS

OPTIONS = {"interact": False, "variance": "classical"}
INTERACTS = (
    "The treatment also enters other terms, so this is its effect where they are 0, and not an "
    "average effect. OLS(interact=True) on the plain covariates gives the average."
)


def translate(record: Record) -> Translation:
    table, facts = Table(), record.facts
    roles = {
        role: table.add(record.columns(role), reuse=role == "weights") for role in facts["columns"]
    }
    n_dropped = int(facts["n_dropped"].item())
    notes = {
        INTERACTS: facts["interacts"].item(),
        f"lm left out {n_dropped:,} row(s) with a missing value or no weight.": n_dropped,
    }
    return Translation(
        estimator=OLS().replace(**OPTIONS),
        spelled=OPTIONS,
        data=table.data(**roles),
        estimate=facts["estimate"],
        std_error=facts["std_error"],
        notes=tuple(note for note, applies in notes.items() if applies),
    )
