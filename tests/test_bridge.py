"""What goes wrong when Python calls R, and that none of it reaches the user's process."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rbridge
from causal_parity import compare
from parity_tests.cases import simulated
from pyimpl import DML, OLS, Data, InputError, Matching
from pyimpl.learners import Forest, Linear, Logit
from rbridge import RError, RUnavailableError, RWarning, evaluate, locate, worker
from rbridge.code import Argument, Code, definitions, from_r, literal, to_r
from rbridge.learners import Twin
from rbridge.wrappers import doubleml

live = pytest.mark.r("estimatr", "Matching", "DoubleML", "mlr3learners", "ranger")
PARAMETRIC = DML(outcome_learner=Linear(), treatment_learner=Logit(), n_folds=2)
ROOT = Path(__file__).parents[1]


def works():
    return evaluate("1 + 1").value.item() == 2


def worker_pid():
    return int(evaluate("Sys.getpid()").value.item())


def python(code, **options):
    command = [sys.executable, "-c", f"import rbridge\n{code}"]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, **options)


@live
def test_values_cross_unchanged():
    matrix = np.array([[1, 2**31, 2**40], [-(2**31), 0.1, np.nan]])
    code = 'list(m = m, corner = m[1, 3], na = c(1L, NA), text = c("é", NA), none = NULL, e = e)'
    value = evaluate(code, {"m": matrix, "e": np.empty((3, 0))}).value
    np.testing.assert_array_equal(value["m"], matrix)
    np.testing.assert_array_equal(value["na"], [1, np.nan])
    assert (value["corner"].item(), value["text"], value["none"]) == (2**40, ["é", None], None)
    assert value["e"].shape == (3, 0)


@live
def test_a_large_array_crosses_whole_in_any_layout():
    cube = np.random.default_rng(0).normal(size=(50_000, 6, 2))
    arrays = {"rows": cube, "strided": cube[::2, 1], "one": 3}
    value = evaluate("list(rows, strided, one)", arrays).value
    for returned, sent in zip(value.values(), arrays.values(), strict=True):
        np.testing.assert_array_equal(returned, sent)


@live
def test_a_list_keeps_items_whose_names_are_blank_or_repeated():
    value = evaluate("list(a = 1, 2, 3, a = 4, empty = list())").value
    assert value == {"a": 1, "2": 2, "3": 3, "a.1": 4, "empty": {}}


@live
def test_the_worker_needs_none_of_our_classes():
    class Unimportable(Code):
        pass

    assert evaluate(Unimportable("1")).value == 1


@live
def test_warnings_arrive_with_their_own_call_and_the_console_stays_quiet(capfd):
    with pytest.warns(RWarning, match="careful") as caught:
        evaluate('warning("careful"); cat("a"); message("b"); system("echo c"); readline("d")')
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        rbridge.fit(PARAMETRIC, simulated())
    assert capfd.readouterr() == ("", "")


@live
def test_one_worker_serves_many_calls_and_keeps_nothing_between_them():
    pid = worker_pid()
    evaluate("left_over <- 1")
    with pytest.raises(RError, match="left_over"):
        evaluate("left_over")
    assert worker_pid() == pid != os.getpid()
    assert "rpy2" not in sys.modules


@live
def test_a_failing_learner_gives_rs_message_and_the_versions(monkeypatch):
    broken = Twin(Code('custom_learner(TRUE, function(task) stop("unused argument"), NULL)'))
    real = doubleml.twin
    monkeypatch.setattr(
        doubleml, "twin", lambda one, binary: broken if binary else real(one, False)
    )
    with pytest.raises(RError, match=r"(?s)unused argument.*DoubleML \d.*mlr3 \d"):
        rbridge.fit(PARAMETRIC, simulated())


@live
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('quit("no", 3)', "exit status 3"),
        ('quit("no", 0)', "exit status 0"),
        (f"tools::pskill(Sys.getpid(), {signal.SIGSEGV}); Sys.sleep(30)", "SIGSEGV"),
        (f"tools::pskill(Sys.getpid(), {signal.SIGKILL})", "SIGKILL"),
    ],
)
def test_an_end_of_r_ends_only_that_call(code, message):
    with pytest.raises(RError, match=message):
        evaluate(code, timeout=60)
    assert works()


@live
def test_a_worker_that_died_while_idle_is_replaced():
    os.kill(worker_pid(), signal.SIGKILL)
    worker._worker.process.wait()
    assert works()


@live
def test_a_time_out_stops_compiled_code():
    rng = np.random.default_rng(0)
    y, X = rng.normal(size=200_000), rng.normal(size=(200_000, 5))
    with pytest.raises(RError, match="within 1"):
        rbridge.fit(Matching(), Data.from_arrays(y, y > 0, X), timeout=1)
    assert works()


def endless(marker):
    """R code that writes its process and its folder to `marker`, and never ends."""
    draft, final = literal(f"{marker}.draft"), literal(str(marker))
    facts = 'c(Sys.getpid(), Sys.getenv("TMPDIR"))'
    return f"writeLines({facts}, {draft}); file.rename({draft}, {final}); repeat {{}}"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@live
def test_ctrl_c_stops_r(tmp_path):
    def interrupt():
        wait_for((tmp_path / "busy").exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    pid = worker_pid()
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        evaluate(endless(tmp_path / "busy"), timeout=120)
    assert worker_pid() != pid


@live
def test_threads_get_equal_results():
    forests = PARAMETRIC.replace(outcome_learner=Forest(n_trees=5))
    with ThreadPoolExecutor(4) as pool:
        estimates = pool.map(lambda _: rbridge.fit(forests, simulated()).estimate, range(4))
    assert len(set(estimates)) == 1


@live
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_starts_its_own_worker():
    pid = worker_pid()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(worker_pid() == pid)
    )
    child.start()
    child.join()
    assert (child.exitcode, worker_pid()) == (0, pid)


@live
def test_a_busy_worker_dies_with_its_parent(tmp_path):
    marker = tmp_path / "busy"
    with python(f"rbridge.evaluate({endless(marker)!r})") as parent:
        wait_for(lambda: marker.exists() or parent.poll() is not None)
        parent.kill()
    pid, folder = marker.read_text().splitlines()
    ask = ["ps", "-o", "stat=", "-p", pid]
    wait_for(lambda: subprocess.run(ask, capture_output=True).stdout.strip()[:1] in b"Z")
    assert not Path(folder).exists()


@live
def test_the_users_process_is_left_alone():
    code = """
import joblib, locale, os
state = lambda: (dict(os.environ), locale.setlocale(locale.LC_ALL))
before = state()
assert rbridge.evaluate('"é"').value == ["é"]
assert state() == before
print(joblib.Parallel(2)(joblib.delayed(abs)(k) for k in (-1, -2)))
"""
    assert python(code, env=os.environ | {"LC_ALL": "C"}).communicate()[0] == "[1, 2]\n"


@live
@pytest.mark.parametrize("estimator", [OLS(), Matching(), PARAMETRIC], ids=["ols", "match", "dml"])
def test_a_script_runs_alone_and_names_stay_text(estimator, tmp_path):
    names = ['"); file.create("x', "\nfile.create('x')\r", "..row_id", "x2-x3 %é"]
    plain = simulated(80)
    frame = plain.frame.rename(columns=dict(zip(plain.covariates, names, strict=True)))
    data = Data(frame, outcome="y", treatment="d", covariates=names)
    estimate = rbridge.fit(estimator, data).estimate
    assert estimate == rbridge.fit(estimator, plain).estimate

    script = tmp_path / "analysis.R"
    script.write_text(rbridge.script(estimator, data) + 'cat(sprintf("\\n%.17g", result$estimate))')
    output = subprocess.check_output(
        [locate.rscript(), script], env=locate.environment(), cwd=tmp_path
    )
    assert float(output.split()[-1]) == pytest.approx(estimate, rel=1e-12)
    assert list(tmp_path.iterdir()) == [script]


@live
def test_text_literals_stay_text():
    text = '"); stop("x \\ é \n `a` \t\x07'
    assert evaluate(literal(text)).value == [text]


@live
def test_a_missing_package_says_how_to_install_it():
    with pytest.raises(RUnavailableError, match="causal-parity install-r notAPackage"):
        evaluate("1", packages=["stats", "notAPackage"])
    assert "stats" in evaluate("1", packages="stats").versions


@pytest.fixture
def no_r(monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "_worker", worker._Worker())
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)


@pytest.mark.usefixtures("no_r")
def test_without_r_the_error_says_how_to_install_it(monkeypatch, tmp_path):
    with pytest.raises(RUnavailableError, match=r"R was not found.*install-r"):
        rbridge.fit(OLS(), simulated())
    monkeypatch.delattr(OLS, "_fit")  # compare must fail before Python's fit
    with pytest.raises(RUnavailableError):
        compare(OLS(), simulated())
    assert "lm_robust" in rbridge.script(OLS(), simulated())
    monkeypatch.setenv("R_HOME", str(tmp_path))
    with pytest.raises(RUnavailableError, match="holds no R"):
        evaluate("1")


@pytest.mark.usefixtures("no_r")
def test_r_is_found_in_r_home_and_on_path(monkeypatch, tmp_path):
    for home in ("named", "listed"):
        (tmp_path / home / "bin").mkdir(parents=True)
        (tmp_path / home / "bin" / "Rscript").touch()
    (tmp_path / "R").write_text(f"#!/bin/sh\necho '{tmp_path / 'listed'}'")
    (tmp_path / "R").chmod(0o755)
    assert locate.r_home().name == "listed"
    monkeypatch.setenv("R_HOME", str(tmp_path / "named"))
    assert locate.r_home().name == "named"
    monkeypatch.setattr(worker, "find_spec", lambda name: None)
    with pytest.raises(RUnavailableError, match=r"pip install 'causal-parity\[r\]'"):
        evaluate("1")


def test_definitions_follow_calls_from_one_function_to_the_next():
    found = "".join(definitions("wrappers/np.R", "np_smooth(X, y, bandwidths)"))
    assert re.findall(r"^(\w+) <- function", found, re.MULTILINE) == ["np_sums", "np_smooth"]


def test_an_argument_table_reads_both_ways():
    table = [Argument("n_rep", "n_repeats"), Argument("score", "estimand", {"ATT": "ATTE"})]
    arguments = to_r(table, DML(estimand="ATT", n_repeats=2))
    assert arguments == {"n_rep": 2, "score": "ATTE"}
    assert from_r(table, arguments) == {"n_repeats": 2, "estimand": "ATT"}
    with pytest.raises(InputError, match="no counterpart"):
        from_r(table, {"score": "LATE"})
