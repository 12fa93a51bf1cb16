import json

import pytest

from causal_parity.demo import cases, record, show
from rbridge import RUnavailableError, worker

RECORDED = json.loads(cases.RECORDED.read_text())
NSW = "The NSW job programme and 1978 earnings"


@pytest.fixture
def nsw_only(monkeypatch):
    monkeypatch.setattr(show, "studies", lambda: {NSW: cases.studies()[NSW]})


def test_the_recording_is_of_the_demos_estimators():
    expected = {name: repr(estimator) for name, estimator in cases.ESTIMATORS.items()}
    for title in cases.studies():
        assert {name: row["estimator"] for name, row in RECORDED[title].items()} == expected


@pytest.mark.r("estimatr", "Matching")
@pytest.mark.parametrize("name", ["OLS", "Matching"])
def test_the_recording_is_current(name):
    fresh = record.record(cases.ESTIMATORS[name], cases.studies()[NSW])
    for figure in ("estimates", "std_errors"):
        assert fresh[figure] == pytest.approx(RECORDED[NSW][name][figure], rel=1e-8)


@pytest.mark.r("estimatr", "Matching", "DoubleML", "mlr3learners", "ranger", "bartCause")
@pytest.mark.usefixtures("nsw_only")
def test_with_r(capsys):
    assert show.run()
    output = capsys.readouterr().out
    assert output.count("agrees: exact\n") == 2
    assert "recorded" not in output


@pytest.mark.usefixtures("nsw_only")
def test_without_r_it_says_so_and_uses_the_recording(monkeypatch, capsys):
    def absent(*_):
        raise RUnavailableError("R was not found.")

    monkeypatch.setattr(worker, "run", absent)
    assert show.run()
    output = capsys.readouterr().out
    assert output.count("agrees: exact, recorded") == output.count("statistical, recorded") == 2
    assert "R was not found." in output
