"""Scalers, encoders and polynomial features."""

from fastml._base.publishing import publish
from fastml.preprocessing._normalizer import MeanNormalizer
from fastml.preprocessing._one_hot import OneHotEncoder
from fastml.preprocessing._ordinal import OrdinalEncoder
from fastml.preprocessing._polynomial import PolynomialFeatures
from fastml.preprocessing._scalers import MinMaxScaler, StandardScaler

__all__ = ["MeanNormalizer", "MinMaxScaler", "OneHotEncoder", "OrdinalEncoder", "PolynomialFeatures", "StandardScaler"]

publish(__name__)
