"""Every Python example in the docs runs. The blocks of a page share one namespace."""

import re
from pathlib import Path

import pytest

import rbridge

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::pyimpl.EstimationWarning", "ignore::rbridge.RWarning")
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda p: str(p.relative_to(ROOT)))
def test_examples_run(page, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "example"}
    try:
        for example in examples(page):
            exec(compile(example, str(page), "exec"), namespace)
    except rbridge.RUnavailableError as error:
        if pytestconfig.option.require_r:
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *PAGES], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.r("Matching")
def test_the_readme_shows_its_examples_output(capsys):
    readme = ROOT / "README.md"
    exec(examples(readme)[0], {})
    assert f"```text\n{capsys.readouterr().out}```" in readme.read_text()
