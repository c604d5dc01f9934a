"""Rounds of gradient boosting (Friedman, 2001): the gradients, a tree for each score, and the scores' update."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, fabs, isfinite, log1p
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastml._compiled.bin_growth cimport HistogramGrower
from fastml._compiled.enums cimport Family, Link
from fastml._compiled.growth cimport Node, first_from
from fastml._compiled.histograms cimport fixed_point
from fastml._compiled.losses cimport Loss, apply_loss, apply_softmax
from fastml._compiled.runtime cimport Arena, InterruptCheck, team_size
from fastml._compiled.simd cimport Vec, absolute, ceil_div, lanes, load_first, round_up, splat, total
from fastml._compiled.sorting cimport SLACK, sort_values
from fastml._compiled.sweep cimport count_parts, merge_parts, part_start

from fastml._types.growth import BoostedTrees
from fastml._types.trees import NO_SET, Trees


cdef enum:
    STRETCH = 512  # rows whose gradients are made at once
    UPDATED = 1 << 15  # rows whose scores stay in the cache while every leaf adds to them

cdef double HALF_MARGIN = 1e-12  # a weight this close to the wanted share counts as that share
cdef double FREE_STEP = 2  # no shorter step is limited, so that high learning rates keep their meaning


cdef inline double total_size(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t block, step = lanes(values)
    cdef Vec[double] sums = splat(0.0)
    for block in range(ceil_div(count, step)):
        sums = sums + absolute(load_first(values + block * step, min(step, count - block * step)))
    return total(sums)


cdef class Objective:
    """A loss at the scores of n rows, which have `width` each."""

    cdef Arena arena
    cdef Loss loss
    cdef Py_ssize_t n, width, parts
    cdef int threads
    cdef const double* y
    cdef const uint8_t* labels  # in place of y, if that is NULL
    cdef const double* weights
    cdef double* scores
    cdef float* pairs  # (width, n, 2): the negative gradient and the Hessian, without the weight
    cdef double* sums  # the loss, and for each score the two bounds that `fixed_point` takes; then each part's
    cdef double* scratch

    def __cinit__(self, loss, const double[:, ::1] scores, y, const double[::1] weights):
        cdef const double[::1] numbers
        cdef const uint8_t[::1] labels
        self.arena = Arena()
        self.loss = Loss(<Family><int>loss.family, <Link><int>loss.link, loss.shape, loss.expected)
        self.width, self.n = scores.shape[0], scores.shape[1]
        if y.shape[0] != self.n or (weights is not None and weights.shape[0] != self.n):
            raise ValueError("the shapes do not match")
        self.scores = <double*>&scores[0, 0]
        if y.dtype == np.uint8 and self.loss.link == Link.LOGIT:
            labels = y
            self.labels = &labels[0]
        else:
            numbers = y
            self.y = &numbers[0]
        if weights is not None:
            self.weights = &weights[0]
        self.parts = count_parts(self.n, 4 * STRETCH, 1, 1)
        self.threads = team_size(3.0 * self.n * self.width, self.parts)
        self.pairs = <float*>self.arena.take(2 * self.n * self.width, sizeof(float))
        self.sums = <double*>self.arena.take((self.parts + 1) * round_up(1 + 2 * self.width, 8), sizeof(double))
        self.scratch = <double*>self.arena.take(self.threads * 2 * self.width * STRETCH, sizeof(double))

    cdef void evaluate_stretch(self, Py_ssize_t first, Py_ssize_t count, double* slopes, double* sums) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double* curvatures = slopes + self.width * STRETCH
        cdef const double* weights = self.weights
        cdef float* pairs
        cdef double[STRETCH] labels
        cdef const double* y = labels
        if self.y == NULL:
            for i in range(count):
                labels[i] = self.labels[first + i]
        else:
            y = self.y + first
        if weights != NULL:
            weights += first
        for k in range(self.width):
            memcpy(slopes + k * count, self.scores + k * self.n + first, count * sizeof(double))
        if self.loss.family == Family.MULTINOMIAL:
            sums[0] += apply_softmax(self.width, count, slopes, y, weights, curvatures)
        else:
            sums[0] += apply_loss(self.loss, count, slopes, y, weights, curvatures)
        for k in range(self.width):
            sums[1 + 2 * k] += total_size(slopes + k * count, count)
            sums[2 + 2 * k] += total_size(curvatures + k * count, count)
            for i in range(0 if weights == NULL else count):
                slopes[k * count + i] /= weights[i]
                curvatures[k * count + i] /= weights[i]
            pairs = self.pairs + 2 * (k * self.n + first)
            for i in range(count):
                pairs[2 * i] = <float>-slopes[k * count + i]
                pairs[2 * i + 1] = <float>curvatures[k * count + i]

    cdef double evaluate(self) noexcept nogil:
        """Write the gradients and their bounds, and return the total loss."""
        cdef Py_ssize_t i, part, first, stop, size = round_up(1 + 2 * self.width, 8)  # whole cache lines
        for i in range((self.parts + 1) * size):
            self.sums[i] = 0
        for part in prange(self.parts, num_threads=self.threads, schedule="static"):
            first = part_start(self.n, self.parts, part)
            stop = part_start(self.n, self.parts, part + 1)
            for i in range(ceil_div(stop - first, STRETCH)):
                self.evaluate_stretch(first + i * STRETCH, min(<Py_ssize_t>STRETCH, stop - first - i * STRETCH),
                                      self.scratch + threadid() * 2 * self.width * STRETCH,
                                      self.sums + (part + 1) * size)
        merge_parts(self.sums + size, self.parts, size, size, self.sums)
        for i in range(1, size):
            if not self.sums[i] < 1e38:  # beyond float32
                return INFINITY
        return self.sums[0]


cdef double residual_quantile(Objective objective, const int32_t* rows, Py_ssize_t count,
                              double* ordered) noexcept nogil:
    """The averaged inverted CDF, which minimises the pinball loss."""
    cdef Py_ssize_t i, end, low, high, middle
    cdef double weight = 0, wanted, below, found = 0
    cdef const double* weights = objective.weights
    for i in range(count):
        ordered[i] = objective.y[rows[i]] - objective.scores[rows[i]]
        weight += 1 if weights == NULL else weights[rows[i]]
    sort_values(ordered, count)
    for end in range(2):
        wanted = weight * (objective.loss.shape + (HALF_MARGIN if end else -HALF_MARGIN))
        low, high = 0, count - 1
        while low < high:
            middle = (low + high) // 2
            below = middle + 1 if weights == NULL else 0
            for i in range(0 if weights == NULL else count):
                below += weights[rows[i]] * (objective.y[rows[i]] - objective.scores[rows[i]] <= ordered[middle])
            if below < wanted:
                low = middle + 1
            else:
                high = middle
        found += ordered[low] / 2
    return found


cdef void refit_leaves(HistogramGrower grower, Objective objective, double* ordered) noexcept nogil:
    """The pinball loss has no Newton step, so a leaf gets its residuals' quantile. Bounds are then set anew."""
    cdef Py_ssize_t index, side
    cdef Node* node
    cdef Node* child
    cdef double* values = grower.values
    cdef int sign
    for index in range(grower.n_nodes - 1, -1, -1):
        node = grower.nodes + index
        if node.left < 0:
            values[index] = residual_quantile(objective, grower.rows[node.depth % 2] + node.start, node.count, ordered)
        else:
            child = grower.nodes + node.left
            values[index] = (values[node.left] * child[0].count + values[node.left + 1] * child[1].count) / node.count
    for index in range(grower.n_nodes):
        node = grower.nodes + index
        values[index] = min(max(values[index], node.lower), node.upper)
        for side in range(2 if node.left >= 0 else 0):
            child = grower.nodes + node.left + side
            child.lower, child.upper = node.lower, node.upper
            sign = grower.monotonic[node.split.feature] * (2 * side - 1)
            if sign > 0:
                child.lower = values[index]
            elif sign < 0:
                child.upper = values[index]


cdef inline void add_value(const int32_t* rows, Py_ssize_t count, double value, double* scores) noexcept nogil:
    """Several loads come before their stores, so that none waits for the address of the one before."""
    cdef Py_ssize_t i, block
    cdef Py_ssize_t[8] places
    for block in range(count // 8):
        for i in range(8):
            places[i] = rows[8 * block + i]
        for i in range(8):
            scores[places[i]] += value
    for i in range(count // 8 * 8, count):
        scores[rows[i]] += value


cdef void add_leaves(HistogramGrower grower, Py_ssize_t first, Py_ssize_t stop, double* scores) noexcept nogil:
    """To the scores of these rows."""
    cdef Py_ssize_t index, start
    cdef const Node* node
    cdef const int32_t* rows
    for index in range(grower.n_nodes):
        node = grower.nodes + index
        if node.left < 0:
            rows = grower.rows[node.depth % 2] + node.start
            start = first_from(rows, 0, node.count, first)
            add_value(rows + start, first_from(rows, start, node.count, stop) - start, grower.values[index], scores)


cdef inline double leaf_step(double newton, double rate, Link link) noexcept nogil:
    """Under a log or logit link, the curvature can grow as exp(step), and Newton's step then overshoots without bound.

    A step of log(1 + |newton|) never passes the leaf's minimum.
    """
    cdef double most = INFINITY if link == Link.IDENTITY else max(FREE_STEP, log1p(fabs(newton)))
    return min(max(rate * newton, -most), most)


cdef void take_step(HistogramGrower grower, double rate, Link link, double* scores) noexcept nogil:
    cdef Py_ssize_t i, n = grower.binned.n, parts = max(1, min(n // UPDATED, n // (16 * grower.n_nodes)))
    for i in range(grower.n_nodes):
        grower.values[i] = leaf_step(grower.values[i], rate, link)
    for i in prange(parts, num_threads=team_size(n, parts), schedule="static"):
        add_leaves(grower, part_start(n, parts, i), part_start(n, parts, i + 1), scores)


cdef tuple harvest(HistogramGrower grower, const double[::1] edges, const Py_ssize_t[::1] starts, list sets):
    """The tree's arrays by node. Its sets of categories are appended to `sets`."""
    cdef Py_ssize_t i, j, size, count = grower.n_nodes
    arrays = np.empty(count), np.full(count, NO_SET, np.int32), np.zeros(count)
    cdef double[::1] values = arrays[0], gains = arrays[2]
    cdef int32_t[::1] numbers = arrays[1]
    cdef Node* node
    for i in range(count):
        node = grower.nodes + i
        values[i] = grower.values[i]
        if node.left < 0:
            continue
        gains[i] = node.split.gain
        j = node.split.feature
        size = grower.binned.sizes[j]
        if grower.binned.categorical[j]:
            numbers[i] = len(sets)
            sets.append((<char*>(grower.sets + i * grower.set_words))[:ceil_div(size, 32) * sizeof(uint32_t)])
        elif node.split.code + 1 < size:
            node.split.threshold = edges[starts[grower.binned.columns[j]] + node.split.code]
        else:
            node.split.threshold = INFINITY
    return grower.export() + arrays


def total_loss(loss, const double[:, ::1] scores, y, const double[::1] weights):
    """The weighted sum of the loss at the (width, n) scores."""
    cdef Objective objective = Objective(loss, scores, y, weights)
    with nogil:
        objective.evaluate()
    return objective.sums[0]


def boost(bins, loss, double[:, ::1] scores, y, const double[::1] weights, const uint64_t[::1] seeds, rules, steps,
          report=None):
    """A round for each seed, which adds a tree to each row of the (width, n) scores. Weights must be positive.

    y is float64, but classes may be uint8. `report(rounds, loss)` is called after each round. If the loss overflows,
    the rounds end there, with an infinite one.
    """
    cdef Objective objective = Objective(loss, scores, y, weights)
    cdef HistogramGrower grower = HistogramGrower()
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Py_ssize_t k, done, n = objective.n
    grower.prepare(n, len(bins.sizes), rules, interrupt)
    grower.equip(bins, steps)
    if grower.binned.n != n:
        raise ValueError("the shapes do not match")
    cdef bint quantiles = objective.loss.family == Family.PINBALL
    cdef double* ordered = <double*>grower.arena.take((n + SLACK) * quantiles, sizeof(double))
    cdef const double[::1] edges = bins.edges
    cdef const Py_ssize_t[::1] starts = bins.starts
    cdef double rate = steps.learning_rate, value = objective.evaluate()
    cdef Link limiting = objective.loss.link if steps.is_limited else Link.IDENTITY
    cdef list trees = [], sets = [], losses = [value]
    for done in range(seeds.shape[0]):
        for k in range(objective.width):
            with nogil:
                grower.seed = seeds[done] + k
                grower.plant(fixed_point(objective.pairs + 2 * k * n, objective.weights, n,
                                         objective.sums[1 + 2 * k], objective.sums[2 + 2 * k]))
                if quantiles:
                    refit_leaves(grower, objective, ordered)
                take_step(grower, rate, limiting, &scores[k, 0])
                if k + 1 == objective.width:
                    value = objective.evaluate()
                interrupt.stopped()
            interrupt.check()
            trees.append(harvest(grower, edges, starts, sets))
        losses.append(value)
        if report is not None:
            report(done + 1, value)
        if not isfinite(value):
            break
    feature, left, threshold, missing_left, values, numbers, gains = map(np.concatenate, zip(*trees))
    return BoostedTrees(
        Trees(np.cumsum([0] + [len(tree[0]) for tree in trees], dtype=np.intp), feature, left, threshold, missing_left,
              values[:, None], numbers if sets else numbers[:0],
              np.cumsum([0] + [len(words) // 4 for words in sets], dtype=np.intp),
              np.frombuffer(bytearray().join(sets), np.uint32)),
        gains, np.array(losses))
