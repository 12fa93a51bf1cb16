"""Tables and pages show the right figures, and keep a user's text as text."""

import base64
import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import rbridge
from causal_parity import compare, report, table
from causal_parity.reports import escape
from pyimpl import DML, OLS, Data, DifferenceInMeans, InputError, PlugIn, datasets
from pyimpl.learners import Linear, Logit

HOSTILE = [
    "<script>alert(1)</script>",
    "=1+1",
    "a_b%",
    '"); system("x',
    "$x$ \\input{y} | *z* [a](b) &amp; {{ 7*7 }}",
    "'\nimport os # \x1b[2J",
]
NSW = datasets.load("nsw_dw")
COVARIATES = ["age", "educ", "re74", "re75"]
DATA = Data(NSW, outcome="re78", treatment="treat", covariates=COVARIATES)


class Page(HTMLParser):
    """The tags of some HTML, and the text directly inside each kind."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(text)

    def image_texts(self):
        addresses = [x["src"] for tag, x in self.tags if tag == "img"]
        images = [ElementTree.fromstring(base64.b64decode(x.split(",")[1])) for x in addresses]
        return [" ".join(image.itertext()) for image in images]


@pytest.fixture(scope="module")
def hostile():
    frame = NSW.rename(columns=dict(zip(["re78", "treat", *COVARIATES], HOSTILE, strict=True)))
    return Data(frame, outcome=HOSTILE[0], treatment=HOSTILE[1], covariates=HOSTILE[2:])


def test_a_table_in_each_form():
    # The experimental benchmark of Dehejia and Wahba (1999) is 1,794.
    lined_up = table({"Raw": DifferenceInMeans().fit(DATA)})
    assert lined_up.to_text().splitlines() == [
        "Method  Outcome  Treatment  Estimand  Estimate  Std. error  95% interval  p-value  Rows",
        "------  -------  ---------  --------  --------  ----------  ------------  -------  ----",
        "Raw     re78     treat      ATE           1794         671   [474, 3115]    0.008   445",
    ]
    assert lined_up.to_markdown().splitlines()[1].endswith("| ------: | ---: |")
    assert r"& $1794$ & $671$ & $[474, 3115]$ & $0.008$ & $445$ \\" in re.sub(
        " +", " ", lined_up.to_latex()
    )
    assert lined_up.to_frame()["estimate"].item() == pytest.approx(1794.342, abs=1e-3)


def test_wide_is_the_transpose():
    results = [OLS().fit(DATA), DifferenceInMeans().fit(DATA)]
    assert (
        table(results, wide=True).grid().rows == np.transpose(table(results).grid().rows).tolist()
    )


def test_labels_tell_results_apart():
    results = [OLS(variance=kind).fit(DATA) for kind in ("HC1", "HC2", "HC2")]
    assert list(table(results).to_frame()["method"]) == [
        "OLS(variance='HC1')",
        "OLS(variance='HC2') (2)",
        "OLS(variance='HC2') (3)",
    ]


@pytest.mark.parametrize(
    ("estimate", "std_error", "shown"),
    [
        (0.123456, 0.01, ["0.1235", "0.0100"]),
        (-1e-9, 5.0, ["0.00", "5.00"]),
        (1.23456e-9, 2e-10, ["1.235e-09", "2e-10"]),
        (1.2345678e12, 2e8, ["1.234568e+12", "200000000"]),
        (2.0, 1e-16, ["2.0000", "0.0000"]),
        (0.0, 0.0, ["0.00", "0.00"]),
        (12.345678, np.nan, ["12.346", ""]),
    ],
)
def test_figures_are_rounded_by_their_error(estimate, std_error, shown):
    result = replace(OLS().fit(DATA), estimate=estimate, std_error=std_error)
    assert table(result).grid().rows[1][4:6] == shown


def test_notes_and_cautions_stand_below_every_table():
    result = replace(OLS().fit(DATA), notes=("A fact.",), cautions=("A doubt.",))
    for form in ("to_text", "to_markdown", "to_latex", "_repr_html_"):
        text = getattr(table(result), form)()
        assert "Note on OLS: A fact." in text
        assert "Caution on OLS: A doubt." in text
    assert "doubt" not in table(result, notes=False).to_text()
    assert table({"A": result, "B": result}).notes()[0] == "Note on A; B: A fact."


@pytest.mark.parametrize("results", [[], "OLS", [OLS()], None])
def test_only_results_are_lined_up(results):
    with pytest.raises(InputError):
        table(results)


def test_names_stay_text_in_tables(hostile):
    lined_up = table(dict.fromkeys(HOSTILE, OLS().fit(hostile)))
    names = list(map(escape.printable, HOSTILE))
    rendered = Page(MarkdownIt().enable("table").render(lined_up.to_markdown()))
    assert rendered.texts["td"][::9] == names
    assert {tag for tag, _ in rendered.tags} == {"table", "thead", "tbody", "tr", "th", "td"}
    assert Page(lined_up._repr_html_()).texts["td"][::9] == HOSTILE
    assert "\x1b" not in lined_up.to_text()

    latex = lined_up.to_latex()
    assert r"a\_b\%" in latex
    assert r"\$x\$ \textbackslash{}input\{y\} \textbar{} {*}z{*} {[}a{]}(b) \&amp;" in latex
    assert {row.replace(r"\&", "").count("&") for row in latex.splitlines()[4:-2]} == {8}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1"])
def test_no_spreadsheet_sees_a_formula(name):
    result = replace(OLS().fit(DATA), estimate=-5.0)
    text = table({name: result}).to_csv()
    for separator in ",;":
        _, row = csv.reader(io.StringIO(text), delimiter=separator)
        assert [cell for cell in row if re.match(r"\s*[-=+@][^\d]|\s*[=+@]|-1\+", cell)] == []
    assert ",-5.0," in text


def test_a_page_is_self_contained_and_keeps_names_as_text(hostile, tmp_path):
    result = OLS().fit(hostile)
    html = report({HOSTILE[4]: result}, tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text(encoding="utf-8") == html
    page = Page(html)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    links = [x[name] for _, x in page.tags for name in ("src", "href") if name in x]
    assert all(link.startswith(("data:image/svg+xml", "#")) for link in links)
    assert page.texts["h1"] == [f"Effect of {HOSTILE[1]} on {HOSTILE[0]}"]
    forest, overlap, balance = page.image_texts()
    assert HOSTILE[4] in forest
    assert HOSTILE[1] in overlap
    assert all(name[:14] in balance for name in HOSTILE[2:5])
    exec(page.texts["pre"][0], namespace := {"frame": hostile.frame})
    assert namespace["result"].estimate == result.estimate


def test_the_code_imports_its_learners():
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    result = DML(outcome_learner=make_pipeline(Ridge()), treatment_learner=Logit()).fit(DATA)
    exec(Page(report(result)).texts["pre"][0], namespace := {"frame": NSW})
    assert namespace["result"].estimate == result.estimate


def test_the_code_names_what_was_supplied():
    folds = np.arange(len(NSW)) % 5
    result = DML(outcome_learner=Linear(), treatment_learner=Logit()).fit(DATA, folds=folds)
    exec(Page(report(result)).texts["pre"][0], namespace := {"frame": NSW, "folds": folds})
    assert namespace["result"].estimate == result.estimate


def test_a_page_says_why_a_plot_is_absent():
    data = Data(NSW, outcome="re78", treatment=["educ", "age"], covariates=["re74"])
    html = report(DML(model="plr", outcome_learner=Linear(), treatment_learner=Linear()).fit(data))
    assert "There is no overlap plot." in html
    assert "There is no balance plot." in html
    [forest] = Page(html).image_texts()
    assert "of educ" in forest


def test_balance_of_many_columns_without_weights():
    data = Data(NSW, outcome="re78", treatment="treat", covariates="factor(age) + re74")
    html = report(PlugIn(outcome_learner=Linear()).fit(data))
    assert f"the 30 least balanced of {len(data.names)} columns" in html
    assert "gives the rows no weights" in html


@pytest.mark.r("estimatr")
def test_the_page_of_a_comparison(hostile):
    comparison = compare(OLS(), hostile)
    page = Page(comparison.to_html())
    assert page.texts["span"][0] == "agrees"
    assert {step.stage for step in comparison.steps} <= set(page.texts["td"])
    assert {"Python", "R"} <= set(page.image_texts()[0].split())
    assert comparison.r.source in page.texts["dd"][-2]
    python, r = page.texts["pre"]
    exec(python, namespace := {"frame": hostile.frame})
    assert namespace["result"].agrees
    assert "system" not in re.sub("#.*", "", r)
    assert list(rbridge.evaluate(f"{r}\nis.function(analysis)").value) == [True]
