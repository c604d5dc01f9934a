import os
import pickle
import re

import pytest
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = load_iris(return_X_y=True)

SCRIPT = """
import pickle, sys
import joblib
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from neighbour import in_worker

X, y = load_iris(return_X_y=True)
search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}).fit(X, y)
DummyClassifier().fit(X, y)
GaussianNB().fit(X, y, sample_weight=[-0.5] + [1] * 149)
with open(sys.argv[1], "r+b") as file:
    earlier = pickle.load(file)
    file.seek(0)
    pickle.dump(search, file)
print(__name__, sys.argv[2:], earlier.score(X, y), isinstance(earlier[0], StandardScaler))
print(joblib.Parallel(2)([joblib.delayed(in_worker)(X, y)]))
sys.exit(3)
"""
NEIGHBOUR = """
from sklearn.linear_model import Ridge

def in_worker(X, y):
    return type(Ridge().fit(X, y)).__module__
"""


@pytest.fixture(scope="module")
def run(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    (folder / "script.py").write_text(SCRIPT)
    (folder / "neighbour.py").write_text(NEIGHBOUR)
    stored = folder / "model.pkl"
    stored.write_bytes(pickle.dumps(make_pipeline(StandardScaler(), GaussianNB()).fit(X, y)))
    return python("-m", "fastml", "--report", folder / "script.py", stored, "--report", "-m"), stored


def test_arguments_output_and_status_are_the_scripts(run):
    result, _ = run
    assert result.stdout == "__main__ ['--report', '-m'] 0.96 True\n['fastml.switch']\n", result.stderr
    assert result.returncode == 3


@pytest.mark.parametrize(
    "row",
    [
        r"GridSearchCV.fit +fastml +1 ",
        r"SVC.fit +fastml ",
        r"Ridge.fit +fastml +1 ",
        r"DummyClassifier.fit +scikit-learn +1 .* no such class",
        r"GaussianNB.fit +scikit-learn +1 .* Negative values in sample_weight",
    ],
)
def test_the_report_says_what_ran_where_and_why(run, row):
    assert re.search(row, run[0].stderr)


def test_a_stored_model_opens_without_the_switch(run):
    search = pickle.loads(run[1].read_bytes())
    assert search.score(X, y) > 0.95
    assert search.best_estimator_[-1].n_support_.shape == (3,)


def test_a_modules_failure_is_its_own(python, tmp_path):
    (tmp_path / "failing.py").write_text("from sklearn.svm import SVC\nraise KeyError(SVC.__module__)\n")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    result = python("-m", "fastml", "-m", "failing", PYTHONPATH=path)
    assert result.returncode == 1
    assert result.stderr.count("File ") == 1
    assert result.stderr.endswith("KeyError: 'fastml.switch'\n")


def test_a_directory_runs_as_main_until_the_very_end(python, tmp_path):
    (tmp_path / "__main__.py").write_text("""
import atexit, pickle, sys
class Own: pass
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))), sys.path[0] == sys.argv[0]))
sys.modules["shap"] = sys  # which reads the trees of scikit-learn, and no others
from sklearn.tree import DecisionTreeRegressor
sys.exit(type(DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_).__module__.partition(".")[0])
""")
    result = python("-m", "fastml", tmp_path)
    assert (result.stdout, result.stderr, result.returncode) == ("<class '__main__.Own'> True\n", "sklearn\n", 1)


def test_importing_changes_nothing_until_the_extension_is_loaded(python):
    script = """
import pickle, fastml, sklearn.naive_bayes as bayes
before = bayes.GaussianNB().fit([[0], [1]], [0, 1])
fastml.load_ipython_extension(None)
opened = pickle.loads(pickle.dumps(before))
print(type(opened).__module__, bayes.GaussianNB.__module__, opened.predict([[2]]))
"""
    result = python("-c", script)
    assert result.stdout == "sklearn.naive_bayes fastml.switch [1]\n", result.stderr
