import doctest
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_quickstart_matches_scikit_learns_quality(python):
    done = python(str(ROOT / "examples/quickstart.py"))
    assert done.returncode == 0, done.stderr
    ours, *theirs = re.findall(r"R2 (\S+) +predicts (\S+) +with (.*)", done.stdout)
    assert len(theirs) == 2
    for score, prediction, choice in theirs:
        assert float(ours[0]) == pytest.approx(float(score), abs=0.002)
        assert float(ours[1]) == pytest.approx(float(prediction), abs=0.2)
        assert ours[2] == choice


PRINTED = {
    "anomalies": "full: F1 1.00",
    "bias_and_variance": "degree 1\nVerdict: high bias.*degree 14\nVerdict: high variance",
    "colour_compression": "6.0 times smaller",
    "digits": "accuracy 0.9[5-9]",
    "house_prices": r"(\d+.\d) by descent, \1 exactly",
    "image_compression": "21 of 64 numbers keep 90.3%",
    "recommendations": "newcomer:\n  western.*like comedy 0:\n  comedy",
    "regularisation": "lambda 300: 0.7",
    "spam": r"accuracy 0.9.*\[ True False\]",
    "unmixing": "with a source 0.99",
}


@pytest.mark.parametrize("name", sorted({path.stem for path in ROOT.glob("examples/[!_]*.py")} - {"quickstart"}))
def test_an_example_gives_its_result_and_picture(name, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr("sys.argv", [name, str(tmp_path / "picture.png")])
    runpy.run_path(str(ROOT / f"examples/{name}.py"))
    assert re.search(PRINTED[name], capsys.readouterr().out, re.DOTALL)
    assert (tmp_path / "picture.png").stat().st_size > 5000
    assert f"gallery/{name}.png" in (ROOT / "docs/gallery.md").read_text()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_a_pages_examples_run(page):
    text = page.read_text().replace("```", "\n")
    assert not doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)).failed
