"""The parts of `migrate` that need no R: its folder, seeds, source and tables.

Run this file as a script to rewrite the "From R" tables of the docs.
"""

import ast
import json
import re
from pathlib import Path

import numpy as np
import pytest

from causal_parity import migrate
from causal_parity.migration import folder, from_mlr3
from causal_parity.migration.analysis_file import function_name
from causal_parity.migration.translation import DEFAULT_KINDS, seed_of
from causal_parity.reports import source
from pyimpl import InputError
from pyimpl.learners import Boosting, Forest, Lasso, Linear, Logit, Tree
from rbridge.code import literal, to_r
from rbridge.learners import twin
from rbridge.wrappers import bartcause, doubleml, matching

PAGE = Path(__file__).parents[1] / "docs" / "migrating-from-r.md"
GENERATED = re.compile(r"(<!-- From R: generated.*?-->\n)(.*)(<!-- end -->)", re.DOTALL)
HOSTILE = ['"); system("x', "'''", '"""', "a\nb", "\\", "\r#", "\x00", "{x}", "é\u2028", ""]


def from_r_tables():
    """The bridge's own `Argument` tables, as Markdown."""
    models = [row for table in doubleml.ARGUMENTS.values() for row in table]
    tables = {
        "`Match` and `Matchby`: `Matching`": (matching.ARGUMENTS, {}),
        "DoubleML: `DML`": ([*models, *doubleml.SUBGROUPS], {}),
        "`bartc`: `BART`": (bartcause.ARGUMENTS, {}),
    }
    for key, ours in from_mlr3.COUNTERPARTS.items():
        if ours.arguments and key != "glmnet":
            tables[f"mlr3's `{key}`: `{ours.learner.__name__}`"] = ours.arguments, ours.defaults
    lines = []
    for title, (rows, defaults) in tables.items():
        lines += ["", f"### {title}", "", "| In R | In Python | Values |", "|---|---|---|"]
        lines += dict.fromkeys(
            f"| `{row.r}` | `{row.option}` | {values(row, defaults)} |" for row in rows
        )
    return "\n".join([*lines, "", ""])


def values(row, defaults):
    if row.r in defaults:
        return f"R's default is {literal(defaults[row.r])}"
    ours = {theirs: ours for ours, theirs in reversed((row.values or {}).items())}
    pairs = matching.METRICS.items() if row.r == "Weight" else reversed(ours.items())
    return ", ".join(f"`{literal(r)}` is `{source.statement('', x, 0)}`" for r, x in pairs)


def test_the_docs_tables_are_current():
    assert GENERATED.search(PAGE.read_text())[2] == from_r_tables(), f"Run python {__file__}"


@pytest.mark.parametrize(
    "learner",
    [
        Linear(),
        Logit(),
        Lasso(penalty="lambda.min", l1_ratio=0.5, n_folds=4, min_ratio=0.1),
        Tree(cp=0.1, min_split=9, min_bucket=2, max_depth=4),
        Forest(n_trees=9, mtry=2, min_node_size=3, bootstrap=False, sample_fraction=0.5),
        Boosting(n_rounds=7, max_depth=2, l1=3),
    ],
    ids=repr,
)
def test_a_learner_comes_back_from_its_twin(learner):
    code = twin(learner, learner.classifies(False)).code
    key = re.search(r'lrn\("(\w+\.(\w+))"', code)
    table = from_mlr3.COUNTERPARTS[key[2]].arguments
    settings = {name: x for name, x in to_r(table, learner).items() if x is not None}
    assert from_mlr3.learner(key[1], settings) == learner


def test_a_setting_without_a_counterpart_is_refused():
    assert from_mlr3.learner("regr.cv_glmnet", {"standardize": True}) == Lasso()
    for settings in [{"standardize": False}, {"family": "poisson"}, {"lambda": np.ones(3)}]:
        with pytest.raises(InputError, match=next(iter(settings))):
            from_mlr3.learner("regr.cv_glmnet", settings)


@pytest.mark.parametrize("number", [0, 123, -5, 2**31 - 1])
def test_a_fresh_state_gives_its_seed_back(number):
    words, word = [], number
    for _ in range(51 + 624):
        words.append(word := (69069 * word + 1) % 2**32)
    state = np.r_[DEFAULT_KINDS, 624, np.array(words[51:], np.uint32).view(np.int32)].astype(float)
    assert seed_of(state) == number
    state[1] = 3
    assert seed_of(state) == tuple(state)
    state[0] = 10407
    assert seed_of(state) is None


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_text_stays_text(text):
    value = {text: [text] * 40}
    code = "\n".join([*source.comment(text * 30), source.statement("x = ", value, 0)])
    [assignment] = ast.parse(code).body
    assert ast.literal_eval(assignment.value) == value


@pytest.mark.parametrize("name", [*HOSTILE, "import", "stored", "Data", "data_1", "print", "2nd"])
def test_a_function_shadows_nothing(name):
    found = function_name(name, "match", ["match"])
    ast.parse(f"def {found}(): pass")
    assert found not in ("match", "stored", "Data", "data_1", "print")


def contents(path):
    files = (one for one in path.rglob("*") if one.is_file() and one.name != folder.MANIFEST)
    return {one.relative_to(path).as_posix(): one.read_text() for one in files}


def test_overwriting_loses_nothing_of_the_users(tmp_path):
    folder.write(tmp_path, dict.fromkeys(["same", "edited", "data/old", "data/old_edited"], b"1"))
    for name in ["edited", "data/old_edited", "data/mine", "edited.1.bak"]:
        (tmp_path / name).write_text(f"my {name}")
    assert folder.write(tmp_path, {"same": b"2", "edited": b"2"}) == ["edited.2.bak"]
    assert contents(tmp_path) == {
        "same": "2",
        "edited": "2",
        "edited.2.bak": "my edited",
        **{name: f"my {name}" for name in ["data/old_edited", "data/mine", "edited.1.bak"]},
    }


@pytest.mark.parametrize("mine", ["new", "data"])
def test_a_file_of_the_users_is_not_replaced(tmp_path, mine):
    folder.write(tmp_path, {"old": b"1"})
    (tmp_path / mine).write_text("mine")
    with pytest.raises(InputError, match="not written by migrate"):
        folder.write(tmp_path, {"new": b"2", "data/new": b"2"})
    assert contents(tmp_path) == {"old": "1", mine: "mine"}


def test_the_list_cannot_name_a_file_outside_the_folder(tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    folder.write(out, {"inside": b"1"})
    outside.write_text("1")
    [digest] = json.loads((out / folder.MANIFEST).read_text())["files"].values()
    listing = {"format": 1, "files": dict.fromkeys(["../outside", str(outside)], digest)}
    (out / folder.MANIFEST).write_text(json.dumps(listing))
    folder.write(out, {})
    assert outside.exists()


@pytest.mark.parametrize(
    ("script", "present", "cause"),
    [
        ("absent.R", {}, "no file"),
        ("notes.Rmd", {"notes.Rmd": ""}, "purl"),
        ("a.R", {"out": ""}, "is a file"),
        ("a.R", {"out/analysis.py": ""}, "not written by migrate"),
        ("a.R", {"out/migration.json": "[]"}, "not the list"),
        ("a.R", {"out/migration.json": '{"format": 2, "files": {}}'}, "Upgrade"),
    ],
)
def test_refusals_come_before_the_script_runs(tmp_path, script, present, cause):
    folder.put(tmp_path, {name: text.encode() for name, text in {"a.R": "", **present}.items()})
    with pytest.raises(InputError, match=cause):
        migrate(tmp_path / script, tmp_path / "out", overwrite=True)


if __name__ == "__main__":
    PAGE.write_text(
        GENERATED.sub(lambda part: part[1] + from_r_tables() + part[3], PAGE.read_text())
    )
