import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import rbridge
from parity_tests.cases import simulated
from pyimpl import BCF, IPW, OLS, Data, DoubleSelection, InputError, Matching, datasets

FRAME = simulated(60).frame[["y", "d", "x1", "x3", "x4", "region", "w", "firm"]]
ROLES = {"outcome": "y", "treatment": "d", "covariates": ["x1", "x3", "x4", "region"]}


def data(frame=FRAME, **roles):
    return Data(frame, **ROLES | roles)


def assert_same(one, other):
    for name in ("y", "d", "X"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *[("d", t) for t in (bool, "boolean", "category", "Int8", "bool[pyarrow]", object, str)],
        *[("x1", t) for t in ("Float64", "double[pyarrow]", object, "Sparse[float]")],
        *[("x3", t) for t in ("Int64", "uint64", "int32[pyarrow]", "float32")],
        *[("x4", t) for t in (bool, "boolean", "category", str)],
        *[("region", t) for t in (object, "string", "string[pyarrow]")],
    ],
)
def test_storage_does_not_matter(column, dtype):
    assert_same(data(FRAME.astype({column: dtype})), data())


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda f: pl.from_pandas(f).cast({"d": pl.Boolean, "x3": pl.Decimal(9, 2)}),
        lambda f: pl.from_pandas(f).cast({"region": pl.Enum(["east", "north", "South"])}),
        lambda f: pl.from_pandas(f).cast({"region": pl.Categorical}),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.astype({"region": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))}),
        lambda f: f.assign(x3=f.x3.map(decimal.Decimal)),
        lambda f: f.assign(d=f.d.map({0: "Untreated", 1: "treated "})),
        lambda f: f.assign(d=pd.Categorical.from_codes(f.d, ["old", "new"], ordered=True)),
        lambda f: f.set_axis(["same"] * len(f)),
    ],
)
def test_any_frame_gives_the_same_arrays(convert):
    assert_same(data(convert(FRAME)), data())


def test_large_integers_stay_numbers():
    frame = pd.DataFrame({"y": [1, 2, 3], "d": [0, 1, 1], "x": [-(2**31), 2**31, 2**40]})
    assert data(frame, covariates="x").X[:, 0].tolist() == [-(2.0**31), 2.0**31, 2.0**40]


@pytest.mark.parametrize("name", ["a b", "1st", "if", "é", "a-b", "`", '"); system("x', 7, ""])
def test_odd_names(name):
    frame = FRAME.rename(columns={"x1": name})
    assert_same(data(frame, covariates=[name, "x3", "x4", "region"]), data())


def test_categories_are_coded_as_in_r():
    assert data().names == ("x1", "x3", "x4", "region[north]", "region[South]")
    declared = pd.Categorical(FRAME.region, ["South", "unused", "north", "east"])
    for frame in (FRAME.assign(region=declared), pa.table(FRAME.assign(region=declared))):
        assert data(frame).names[3:] == ("region[north]", "region[east]")


@pytest.mark.r
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("formula", ["g + x1", "g * x1 + I(x1^2)", "(g + x1 + x4)^2", "x1 + g:x1"])
def test_formulas_span_the_columns_of_model_matrix(formula, ordered):
    frame = FRAME.assign(g=pd.Categorical(FRAME.x3, ordered=ordered))
    code = f"g <- factor(x3, ordered = {str(ordered).upper()}); model.matrix(~ {formula})[, -1]"
    theirs = rbridge.evaluate(code, {name: frame[name] for name in ("x1", "x3", "x4")}).value
    ours = data(frame, covariates=formula).X
    assert ours.shape == theirs.shape
    assert np.abs(ours[:, :, None] - theirs[:, None]).max(axis=0).min(axis=0).max() < 1e-12


@pytest.mark.r
def test_ordered_categories_get_polynomial_contrasts():
    frame = FRAME.assign(g=pd.Categorical(np.arange(60) % 9, ordered=True))
    theirs = rbridge.evaluate("contr.poly(9)").value
    np.testing.assert_allclose(data(frame, covariates=["g"]).X[:9], theirs, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(x3^2)", FRAME.x3**2),
        ("log(w)", np.log(FRAME.w)),
        ("log(w, 10)", np.log10(FRAME.w)),
        ("log(w, x3 + 2)", np.log(FRAME.w) / np.log(FRAME.x3 + 2)),
        ("I(1 * (x1 > 0) + (x3 > 0))", np.sum([FRAME.x1 > 0, FRAME.x3 > 0], axis=0)),
    ],
)
def test_arithmetic_is_rs(formula, expected):
    np.testing.assert_allclose(data(covariates=formula).X[:, 0], expected, rtol=1e-15)


@pytest.mark.parametrize("covariates", [ROLES["covariates"], "poly(x1, 2) + region + factor(x3)"])
def test_new_rows_are_coded_like_the_old(covariates):
    fitted = pickle.loads(pickle.dumps(data(covariates=covariates)))
    np.testing.assert_allclose(fitted.encode(FRAME.iloc[[5, 2]]), fitted.X[[5, 2]])
    with pytest.raises(InputError, match=r"'region' has a level.*'west'"):
        fitted.encode(FRAME.assign(region="west"))


def test_the_callers_frame_is_untouched_and_cannot_change_the_data():
    frame = FRAME.copy()
    built = data(frame, weights="w")
    OLS().fit(built)
    pd.testing.assert_frame_equal(frame, FRAME)
    frame.loc[0, ["y", "x1"]] = 99.0
    assert_same(built, data())


def test_dropped_rows_are_counted():
    frame = FRAME.assign(x1=FRAME.x1.mask(FRAME.index < 3), firm=np.nan)
    dropped = data(frame, missing="drop")
    assert_same(dropped, data(FRAME[3:]))
    assert list(dropped.index[:2]) == [3, 4]
    assert "3 more dropped" in OLS().fit(dropped).summary()


def test_from_arrays_goes_by_position():
    shuffled = FRAME.y.set_axis(FRAME.index[::-1])
    assert_same(Data.from_arrays(shuffled, list(FRAME.d), FRAME[ROLES["covariates"]]), data())
    with pytest.raises(InputError, match="y has 59, d has 60"):
        Data.from_arrays(FRAME.y[1:], FRAME.d, FRAME.x1)


def cell(column, value, row=4):
    frame = FRAME.astype({column: float if isinstance(value, float) else object})
    frame.loc[row, column] = value
    return frame


BAD = [
    (cell("y", np.nan), {}, "'y' is missing in 1 row.*row 4.*drop"),
    (cell("x1", None), {}, "'x1' is missing"),
    (cell("region", None), {}, "'region' is missing"),
    (cell("x1", np.inf), {"missing": "drop"}, "'x1' is infinite"),
    (cell("y", "n/a"), {}, "'y' must hold numbers.*row 4 holds 'n/a'"),
    (cell("x1", "n/a").astype({"x1": str}), {}, "'x1' holds numbers stored as text.*'n/a'"),
    (FRAME.assign(x1=[f"id{k}" for k in range(60)]), {}, "'x1' looks like an identifier"),
    (FRAME.assign(x1=pd.date_range("2020", periods=60)), {}, "'x1' is neither numbers nor text"),
    (FRAME.assign(d=FRAME.d + 1), {}, "'d' must be binary, but holds 1, 2"),
    (FRAME.assign(d=FRAME.d.map({0: "a", 1: "b"})), {}, "does not say who is treated"),
    (FRAME.assign(d=0), {}, "0 treated row"),
    (FRAME.assign(d=FRAME.index > 0), {}, "1 control row"),
    (FRAME[:0], {}, "no complete rows"),
    (FRAME, {"outcome": "Y"}, "no column 'Y'. Did you mean 'y'"),
    (FRAME, {"covariates": "x1 + x33"}, "no column 'x33'. Did you mean 'x3'"),
    (FRAME, {"covariates": "x1 + I(open('ran', 'w'))"}, "no function 'open'"),
    (FRAME, {"covariates": "y ~ x1"}, "right side"),
    (FRAME, {"covariates": "x1 + (x3"}, "well-formed"),
    (FRAME, {"covariates": "log(x3)"}, r"log\(x3\) is not a finite number"),
    (FRAME, {"covariates": "I((x1 > 0) + (x3 > 0))"}, "adds two conditions"),
    (FRAME, {"covariates": "poly(x4, 2)"}, "degree must be below the number of distinct values, 2"),
    (FRAME, {"covariates": "exp(x1, x3)"}, r"formula failed.*exp\(x1, x3\)"),
    (FRAME, {"covariates": "ifelse(x1 > 0, 'a', 'b')"}, "formula failed"),
    (FRAME.assign(x1=[[1]] * 60), {}, "'x1' must have one value in each cell"),
    (FRAME.assign(firm=[[1]] * 60), {"cluster": "firm"}, "'firm' must have one value"),
    (FRAME, {"covariates": ["x1", "x1"]}, "listed 2 times"),
    (FRAME, {"covariates": ["x1", "y"]}, "both the outcome and a covariate"),
    (FRAME, {"covariates": "x1 + I(d * x3)"}, "both a treatment and a covariate"),
    (FRAME.rename(columns={"x3": "x1"}), {"covariates": ["x1"]}, "Several columns are named"),
    (cell("w", 0.0), {"weights": "w"}, "'w' must be positive.*row 4"),
    (FRAME.assign(firm=1), {"cluster": "firm"}, "has one value"),
    (FRAME, {"cluster": ["firm", "region"]}, "cannot honour two-way clusters"),
    (FRAME, {"instrument": "w"}, "cannot honour instruments"),
    (cell("x1", np.nan), {"missing": "keep"}, "cannot honour missing covariates"),
    (FRAME, {"missing": "omit"}, "missing must be 'raise' or"),
    (FRAME, {"outcome": FRAME.y}, "Data.from_arrays"),
    (FRAME.to_numpy(), {}, "pandas, Polars or Arrow"),
]


@pytest.mark.parametrize("fit", [OLS().fit, lambda d: rbridge.fit(OLS(), d)], ids=["python", "r"])
@pytest.mark.parametrize(("frame", "roles", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_refused_before_any_work(frame, roles, message, fit, monkeypatch):
    monkeypatch.setattr(rbridge.worker, "run", None)
    with pytest.raises(InputError, match=message):
        fit(data(frame, **roles))


@pytest.mark.parametrize("covariates", [["g"], "factor(k)", "factor(id)", "factor(a):factor(b)"])
def test_a_design_past_the_limit_is_refused(covariates):
    rows = np.arange(1_000_000)
    frame = pd.DataFrame({"y": 0, "d": 0, "id": rows, "k": rows % 4000, "a": rows % 99})
    with pytest.raises(InputError, match="above the limit"):
        data(frame.assign(g=pd.Categorical(frame.k), b=rows % 98), covariates=covariates)


@pytest.mark.parametrize(
    ("name", "outcome", "treatment", "n", "difference"),
    [
        ("pension_401k", "net_tfa", "e401", 9915, 19559.34),
        ("nsw_lalonde", "re78", "treat", 722, 886.30),
        ("nsw_dw", "re78", "treat", 445, 1794.34),
    ],
)
def test_bundled_experiments(name, outcome, treatment, n, difference):
    frame = datasets.load(name)
    assert len(frame) == n
    assert frame.groupby(treatment)[outcome].mean().diff()[1] == pytest.approx(difference, abs=0.01)


def test_bundled_comparison_groups():
    assert [len(datasets.load(name)) for name in ("psid1", "psid2", "cps1")] == [2490, 253, 15992]
    with pytest.raises(InputError, match="'nsw_dw'"):
        datasets.load("../README")


@pytest.mark.parametrize(
    ("kind", "option"), [(Matching, "exact"), (DoubleSelection, "keep"), (BCF, "modifiers")]
)
def test_an_option_cannot_name_a_covariate_that_has_no_column(kind, option):
    with pytest.raises(InputError, match="only together with other columns"):
        kind(**{option: "x4"}).fit(data(covariates="x1:x4 + x3"))


def test_scale_and_center_pass_missing_values_by():
    frame = FRAME.assign(x1=FRAME.x1.mask(FRAME.x1 > 1))
    kept = data(frame, covariates="scale(x1) + center(x1)", missing="keep")
    centred = frame.x1 - frame.x1.mean()
    assert centred.isna().any()
    np.testing.assert_allclose(kept.X, np.c_[centred / frame.x1.std(), centred])
    np.testing.assert_array_equal(kept.encode(frame[:20]), kept.X[:20])


def test_new_rows_are_complete_if_the_fitted_ones_were():
    with pytest.raises(InputError, match="'x1' is missing"):
        data(missing="keep").encode(FRAME.assign(x1=np.nan))


def test_an_unseen_level_of_a_factor_is_named():
    with pytest.raises(InputError, match=r"fitted data lack: 99\.0\.$"):
        data(covariates="factor(firm)").encode(FRAME.assign(firm=99))


def test_an_outcome_may_be_yes_or_no():
    event = FRAME.y > FRAME.y.median()
    assert_same(data(FRAME.assign(y=np.where(event, "Yes", "no"))), data(FRAME.assign(y=event)))
    with pytest.raises(InputError, match="which is the event"):
        data(FRAME.assign(y=np.where(event, "dead", "alive")))


def test_a_subset_takes_a_mask_of_the_callers_frame_but_no_zeros_and_ones():
    frame = FRAME.assign(x3=FRAME.x3.mask(FRAME.index < 5))
    whole, mask = data(frame, missing="drop"), frame.x1 > 0
    assert_same(whole.subset(mask), data(frame[mask], missing="drop"))
    for rows in (mask.astype(int), mask.to_numpy(), [0, 99]):
        with pytest.raises(InputError, match=r"^rows "):
            whole.subset(rows)


def test_a_lazy_frame_is_told_to_collect():
    with pytest.raises(InputError, match=r"Call \.collect"):
        data(pl.from_pandas(FRAME).lazy())


def test_a_models_own_covariates_keep_their_missing_values():
    frame = FRAME.assign(x1=FRAME.x1.mask(FRAME.x1 > 1))
    ipw = IPW(treatment_learner=make_pipeline(SimpleImputer(), LogisticRegression()))
    own = ipw.replace(treatment_covariates=["x1"]).fit(data(frame, missing="keep"))
    assert own.estimate == ipw.fit(data(frame, covariates=["x1"], missing="keep")).estimate
    with pytest.raises(InputError, match="'x1' has missing values"):
        own.balance()
