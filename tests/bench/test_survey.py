import pytest
from sklearn.utils import all_estimators

import fastml
from bench import survey
from bench.workloads.real import TABLES
from bench.workloads.surveyed import SUBJECTS

COMPOSITES = {"ColumnTransformer", "GridSearchCV", "Pipeline", "RandomizedSearchCV"}  # bench.peers has their jobs


def test_every_estimator_that_scikit_learn_has_is_surveyed_on_known_tables():
    shared = set(fastml.__all__) & dict(all_estimators()).keys()
    assert shared - {subject.estimator for subject in SUBJECTS} == COMPOSITES
    assert {name for subject in SUBJECTS for name in subject.tables.split()} == TABLES.keys()


@pytest.mark.parametrize("library", ["fastml", "peer"])
def test_each_method_is_called_with_the_arguments_that_it_needs(library):
    index = [subject.estimator for subject in SUBJECTS].index("MinMaxScaler")
    results = {method: survey.job(library, index, "ten", method)() for method in survey.methods(index)}
    assert results.keys() == {"fit", "fit_transform", "inverse_transform", "partial_fit", "transform"}
    assert results["inverse_transform"] == pytest.approx(TABLES["ten"]().X)
