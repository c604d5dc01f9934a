import math

import pytest

from bench import peers
from bench.harness.race import Standing
from bench.published import CHARTED, NEAR_LIMITS, PEERS
from bench.workloads import WORKLOADS, select


def standing(**losses):
    seconds = {"fastml": 0.5, "quick": 1.0, "careful": 4.0}
    return Standing(seconds, dict.fromkeys(seconds, 0.0) | losses, 0.01, [], {})


@pytest.mark.parametrize(
    ("losses", "cells"),
    [
        ({"quick": 0.005}, "| 500 ms | quick, 1 s | **2.0x** |"),
        ({"quick": 0.02}, "| 500 ms | quick, 1 s † | **2.0x** |"),
        ({"fastml": 0.02}, "| 500 ms † | quick, 1 s | **2.0x** |"),
        ({"fastml": math.nan}, "| 500 ms † | quick, 1 s | **2.0x** |"),
        ({"careful": -0.02}, "| 500 ms † | quick, 1 s † | **2.0x** |"),
    ],
)
def test_a_row_names_the_fastest_peer_and_marks_each_worse_answer(losses, cells):
    assert peers.row("pca", standing(**losses)).endswith(cells)


def test_the_published_jobs_and_their_peers_exist():
    for name, rivals in PEERS.items():
        assert set() < set(rivals.split()) < set(WORKLOADS[name].entrants), name
    assert all(labels.keys() <= PEERS.keys() for labels in CHARTED.values())
    assert all(name in PEERS and WORKLOADS[name].measure.work for name in NEAR_LIMITS)


def test_a_whole_name_selects_only_itself():
    assert list(select(["pca"])) == ["pca"]
    assert list(select(["rbf"])) == ["rbf-32", "rbf-64"]


def test_a_run_resumes_from_its_file_and_a_named_job_is_timed_again(tmp_path, monkeypatch, capsys):
    raced = []
    monkeypatch.setattr(peers, "race", lambda name, *_: raced.append(name) or standing())
    path = tmp_path / "speed.json"
    peers.save({name: standing() for name in PEERS if name != "gmm"}, path)
    for names in ([], ["pca"], []):
        monkeypatch.setattr("sys.argv", ["peers", "--save", str(path), *names])
        assert peers.main() == 0
    assert raced == ["gmm", "pca"]
    assert capsys.readouterr().out.count("**2.0x**") == 2 * len(PEERS) + 1
