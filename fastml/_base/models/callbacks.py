"""scikit-learn's callbacks, which it has from version 1.9."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from fastml._base.driver import Step

if TYPE_CHECKING or find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    CallbackSupportMixin = object

Attributes = Callable[[], dict[str, Any]]  # gives those from which scikit-learn can make a fitted model


class Task:
    """A fit, whose iterations are its subtasks."""

    def __init__(self, model: Any, iterations: int, X: Any, y: Any, metadata: dict[str, Any]) -> None:
        self.context = model._init_callback_context(max_subtasks=iterations)  # the hook for estimators' authors
        self.given = {"estimator": model, "X": X, "y": y, "metadata": metadata or None}
        self.context.call_on_fit_task_begin(**self.given)

    def watch(self, steps: Iterator[Step], attributes: Attributes | None) -> Iterator[Step]:
        """The same steps, of which the last is one after which a callback asks to stop."""
        while True:
            iteration = self.context.subcontext(task_name="iteration")
            iteration.call_on_fit_task_begin(**self.given, reconstruction_attributes=attributes)
            cost, converged = next(steps)
            stop = iteration.call_on_fit_task_end(**self.given, reconstruction_attributes=attributes)
            yield Step(cost, converged or stop)

    def end(self) -> None:
        self.context.call_on_fit_task_end(**self.given, reconstruction_attributes={})


class TakesCallbacks(CallbackSupportMixin):
    """It notes whether there are any, so that a fit without them keeps its quick routes."""

    _has_callbacks = False

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Call scikit-learn's callbacks around each fit and each of its iterations. It needs scikit-learn 1.9.

        A callback may end an iterative fit early. Newton's method then stands in for "lbfgs", "bfgs" and "cg".

        Parameters
        ----------
        *callbacks
            Such as ``sklearn.callback.ScoringMonitor``. They replace any earlier ones.

        Returns
        -------
        self
        """
        if CallbackSupportMixin is object:
            raise ImportError("Callbacks need scikit-learn 1.9 or later.")
        super().set_callbacks(*callbacks)
        self.__dict__.pop("_has_callbacks", None)
        if callbacks:
            self._has_callbacks = True
        return self

    def __sklearn_clone__(self) -> Self:
        """scikit-learn hands the callbacks on to a clone."""
        clone: Self = super().__sklearn_clone__()
        if self._has_callbacks:
            clone._has_callbacks = True
        return clone

    def _as_task(self, fit: Callable[[Task], object], iterations: int, X: Any, y: Any, **metadata: Any) -> None:
        """Run a fit of at most so many iterations, between the callbacks' setup and teardown."""

        def run(model: Self) -> None:
            task = Task(model, iterations, X, y, {name: one for name, one in metadata.items() if one is not None})
            fit(task)
            task.end()

        with_callbacks(run)(self)
