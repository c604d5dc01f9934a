"""The ``summary`` method of the linear models."""

from sklearn.utils.validation import check_is_fitted

from fastml._base.stats.inference import FitStatistics, Summary, parameter_names, summarise
from fastml._solvers.lstsq.fit_statistics import stored_statistics


class LogisticSummary:
    def summary(self, level: float = 0.95) -> Summary:
        """Standard errors, tests and confidence intervals, for a fit with ``C=np.inf``.

        With more than two classes, each is compared with the first.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        names = parameter_names(self)
        if len(self.classes_) > 2:
            names = [f"{label}: {name}" for label in self.classes_[1:] for name in names]
        return summarise("LogisticRegression", names, FitStatistics.from_state(self._evidence), level)


class LeastSquaresSummary:
    def summary(self, level: float = 0.95, target: int = 0) -> Summary:
        """Standard errors, tests and confidence intervals, for a fit without a penalty.

        Parameters
        ----------
        level : float, default=0.95
            Of the confidence intervals.
        target : int, default=0
            Which of several targets.

        Returns
        -------
        Summary
        """
        check_is_fitted(self)
        statistics = stored_statistics(self._statistics_state(), target)
        return summarise("LinearRegression", parameter_names(self), statistics, level)
