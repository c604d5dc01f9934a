import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_quickstart_matches_scikit_learns_quality(python):
    done = python(str(ROOT / "examples/quickstart.py"))
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.splitlines() if line.endswith("agrees")]
    assert len(rows) == 5
    for row in rows:
        assert float(row[2]) == pytest.approx(float(row[6]), rel=0.005), row


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_a_pages_examples_run(page):
    text = page.read_text().replace("```", "\n")
    assert not doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)).failed
