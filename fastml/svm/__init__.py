"""Support vector machines."""

from fastml._base.publishing import publish
from fastml.svm._classifier import SVC
from fastml.svm._linear import LinearSVC
from fastml.svm._linear_regressor import LinearSVR
from fastml.svm._one_class import OneClassSVM
from fastml.svm._regressor import SVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "OneClassSVM"]

publish(__name__)
