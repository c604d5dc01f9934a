"""Trees with exact splits, grown side by side on the ranks of X."""

import numpy as np

cimport cython
from cpython.object cimport PyObject
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from fastml._compiled.binning cimport count_below, midpoint
from fastml._compiled.buckets cimport Screen, improve_screened, prepare_screen
from fastml._compiled.cuts cimport Limits
from fastml._compiled.enums cimport Criterion
from fastml._compiled.growth cimport Grower, Missing, Node, Split, draw_next, first_from, uniform
from fastml._compiled.impurity cimport Record, Summary, prepare_summary, summarise
from fastml._compiled.packing cimport PAYING_LEVELS, Packs, prepare_packs, turn_to, use_pack, worth_packing
from fastml._compiled.ranks cimport Ranks, gather_codes, gather_tile, highest_below, lowest_above, replace_code
from fastml._compiled.runtime cimport Arena, InterruptCheck, nap, team_size
from fastml._compiled.simd cimport lanes
from fastml._compiled.sorting cimport SLACK, bit_length
from fastml._compiled.splitting cimport COMPARED_ROWS, Feature, Search, improve, improve_together, prepare_search

from fastml._types.growth import GrownTree
from fastml._types.trees import Trees

cdef double TIE = 1e-11  # gains that differ by less than this share of the node's impurity are tied
cdef double ROUNDING = 1e-14  # of a side's value, as a share of the targets' size
cdef Py_ssize_t CACHED_BYTES = 1 << 19  # ranks that take less stay in the second cache, and need no prefetch
cdef Py_ssize_t LISTEN_ROWS = 1 << 14  # from this many rows on, a node listens for Ctrl-C between features


@cython.final
cdef class ExactGrower(Grower):
    cdef Ranks ranks
    cdef Summary summary
    cdef Search search
    cdef Screen screen
    cdef Feature feature
    cdef Packs packs
    cdef bint random_thresholds, packing
    cdef double min_weight_share, min_decrease
    cdef Py_ssize_t n_values, n_candidates
    cdef int32_t* candidates  # the features that the tree may use
    cdef int32_t* swaps
    cdef int32_t* tile  # or NULL if small nodes cannot try several features at once
    cdef double* values
    cdef double* impurities
    cdef double* weights
    cdef const double** neighbours  # for each node, the levels between which its threshold is still to be put, or NULL
    # For a sparse X.
    cdef int32_t* positions  # where each of the node's rows is among them
    cdef int32_t* entries  # the stored values of one feature that the node has, and those rows' positions
    cdef int32_t* holders
    cdef Record* records
    cdef double* rest

    cdef int equip(self, Ranks ranks, const double[:, ::1] y, Py_ssize_t classes, object rules) except -1:
        cdef Py_ssize_t room = ranks.n + SLACK
        self.ranks = ranks
        self.random_thresholds = rules.random_thresholds
        self.min_weight_share = rules.min_weight_fraction_leaf
        self.min_decrease = rules.min_impurity_decrease
        self.summary.criterion = <Criterion><int>rules.criterion
        self.summary.y = &y[0, 0]
        self.summary.outputs = y.shape[1]
        self.summary.classes = classes
        prepare_summary(&self.summary, ranks.n, self.arena)
        prepare_search(&self.search, &self.summary, self.arena)
        prepare_screen(&self.screen, ranks.n, self.arena)
        self.packing = worth_packing(&ranks) and not self.best_first and PAYING_LEVELS * self.max_features >= ranks.d
        if self.packing:
            prepare_packs(&self.packs, &ranks, &self.summary, self.arena)
        self.n_values = y.shape[1] * max(1, classes)
        self.values = <double*>self.arena.take(self.capacity * self.n_values, sizeof(double))
        self.impurities = <double*>self.arena.take(self.capacity, sizeof(double))
        self.weights = <double*>self.arena.take(self.capacity, sizeof(double))
        self.neighbours = <const double**>self.arena.take(2 * self.capacity, sizeof(double*))
        self.candidates = <int32_t*>self.arena.take(ranks.d, sizeof(int32_t))
        self.swaps = <int32_t*>self.arena.take(ranks.d, sizeof(int32_t))
        self.feature.codes = <int32_t*>self.arena.zeros(room, sizeof(int32_t))
        if not (ranks.indptr != NULL or self.random_thresholds or self.constrained or y.shape[1] > 1
                or self.summary.criterion == Criterion.ABSOLUTE_ERROR):
            self.tile = <int32_t*>self.arena.zeros(COMPARED_ROWS * lanes(self.values), sizeof(int32_t))
        if ranks.indptr != NULL:
            self.positions = <int32_t*>self.arena.zeros(room, sizeof(int32_t))
            self.entries = <int32_t*>self.arena.take(room, sizeof(int32_t))
            self.holders = <int32_t*>self.arena.take(room, sizeof(int32_t))
            self.records = <Record*>self.arena.take(room, sizeof(Record))
            self.rest = <double*>self.arena.take(classes, sizeof(double))
        return 0

    cdef void plant(self, const double* weights, uint64_t seed, const int32_t* columns,
                    Py_ssize_t n_columns) noexcept nogil:
        cdef Py_ssize_t i, k, count = 0, outputs = self.summary.outputs
        for k in range(outputs):
            for i in range(self.ranks.n):
                self.summary.samples[k * self.summary.room + i] = Record(weights[i], self.summary.y[i * outputs + k])
        cdef int32_t* rows = self.rows[0]
        for i in range(self.ranks.n):
            rows[count] = i
            count += weights[i] > 0
        memcpy(self.candidates, columns, n_columns * sizeof(int32_t))
        self.n_candidates = n_columns
        self.seed = seed
        self.grow(count)
        self.place_thresholds()
        if self.packing:
            use_pack(&self.packs, 0, &self.ranks, &self.summary)

    cdef void place_thresholds(self) noexcept nogil:
        """The levels are seldom in a cache. In one loop, the waits for them overlap."""
        cdef Py_ssize_t i
        for i in range(self.n_nodes):
            if self.neighbours[2 * i] != NULL:
                self.nodes[i].split.threshold = midpoint(self.neighbours[2 * i][0], self.neighbours[2 * i + 1][0])

    cdef void note_positions(self, const Node* node) noexcept nogil:
        cdef Py_ssize_t i
        if self.ranks.indptr != NULL:
            for i in range(node.count):
                self.positions[self.rows[node.depth % 2][node.start + i]] = i

    cdef Py_ssize_t find_entries(self, const int32_t* rows, Py_ssize_t count, Py_ssize_t j) noexcept nogil:
        """Walk down the column or search it for each row, whichever is shorter."""
        cdef const int32_t* stored = self.ranks.indices + self.ranks.indptr[j]
        cdef Py_ssize_t i, at = 0, found = 0, size = self.ranks.indptr[j + 1] - self.ranks.indptr[j]
        if size <= 4 * count * bit_length(size):
            for at in range(size):
                i = self.positions[stored[at]]
                self.entries[found], self.holders[found] = at, i
                found += rows[min(i, count - 1)] == stored[at]
        else:
            for i in range(count):
                at = first_from(stored, at, size, rows[i])
                self.entries[found], self.holders[found] = at, i
                found += at < size and stored[at] == rows[i]
        return found

    cdef void merge_zeros(self, Py_ssize_t count) noexcept nogil:
        """Let the rows without a stored value share one record, or one for each class."""
        cdef Feature* feature = &self.feature
        cdef const Summary* summary = &self.summary
        cdef Py_ssize_t i, stored = feature.size
        cdef Record rest = Record(summary.weight, summary.channels[0].total)
        for i in range(stored):
            self.records[i] = summary.records[self.holders[i]]
            rest.weight -= self.records[i].weight
            rest.value -= self.records[i].value
        if summary.labelled:
            for i in range(summary.n_channels):
                self.rest[i] = summary.channels[i].mean * summary.weight
            for i in range(stored):
                self.rest[<Py_ssize_t>self.records[i].value] -= self.records[i].weight
        for i in range(summary.n_channels):
            self.records[stored + i] = Record(max(0.0, self.rest[i]), i) if summary.labelled else rest
            feature.codes[stored + i] = feature.zero
        feature.records = self.records
        feature.size += summary.n_channels
        feature.hidden = count - feature.size

    cdef void read(self, const Node* node, Py_ssize_t j, Py_ssize_t following, bint compact) noexcept nogil:
        """Fill `feature` with the node's codes in column j. Unless `compact`, there is one for each row, in order."""
        cdef const int32_t* rows = self.rows[node.depth % 2] + node.start
        cdef Feature* feature = &self.feature
        cdef Py_ssize_t i, found
        feature.records = self.summary.records
        feature.hidden = 0
        feature.sign = self.monotonic[j]
        if self.ranks.indptr == NULL:
            if self.ranks.n * self.ranks.d * self.ranks.width < CACHED_BYTES:
                following = j
            gather_codes(&self.ranks, j * self.ranks.n, (following - j) * self.ranks.n, rows, node.count, feature)
            return
        found = self.find_entries(rows, node.count, j)
        gather_codes(&self.ranks, self.ranks.indptr[j], 0, self.entries, found, feature)
        if found == node.count:
            return
        feature.zero = self.ranks.zero
        feature.low, feature.high = min(feature.low, feature.zero), max(feature.high, feature.zero)
        if compact and feature.low == feature.high:
            return
        if compact and 0 < self.summary.n_channels < node.count - found and self.summary.outputs == 1:
            self.merge_zeros(node.count)
            return
        memcpy(self.entries, feature.codes, found * sizeof(int32_t))
        for i in range(node.count):
            feature.codes[i] = feature.zero
        for i in range(found):
            feature.codes[self.holders[i]] = self.entries[i]
        feature.size = node.count

    cdef const double* levels_of(self, Py_ssize_t j, int32_t* count) noexcept nogil:
        """A feature's distinct values. Their count is the code of a missing one."""
        if self.ranks.indptr != NULL:
            j = 0
        count[0] = self.ranks.starts[j + 1] - self.ranks.starts[j]
        return self.ranks.levels + self.ranks.starts[j]

    cdef void try_all_cuts(self, Py_ssize_t j, int32_t missing, Split* split) noexcept nogil:
        """Missing values are tried after the highest code, and then with the lowest."""
        cdef Feature* feature = &self.feature
        cdef bint gaps = feature.high == missing
        if gaps:
            feature.high = highest_below(feature, missing) + 1
            replace_code(feature, missing, feature.high)
        if improve_screened(&self.screen, &self.search, feature, split):
            split.feature = j
            split.missing = Missing.RIGHT if gaps else Missing.UNSEEN
        if gaps and feature.high - feature.low > 1:
            replace_code(feature, feature.high, feature.low)
            feature.high -= 1
            if improve_screened(&self.screen, &self.search, feature, split):
                split.feature = j
                split.missing = Missing.LEFT

    cdef void try_random_cut(self, Py_ssize_t j, const double* levels, int32_t missing, uint64_t* state,
                             Split* split) noexcept nogil:
        """A uniform threshold, and a side for missing values, turn the codes into 0 and 1."""
        cdef Feature* feature = &self.feature
        cdef bint gaps = feature.high == missing
        cdef int32_t low = feature.low, high = highest_below(feature, missing) if gaps else feature.high, code = low
        cdef double share = uniform(state), threshold = levels[low] * (1 - share) + levels[high] * share
        cdef bint left = gaps and uniform(state) < 0.5 and low < high
        cdef Py_ssize_t i
        if low == high:
            threshold = INFINITY
        elif not levels[low] < threshold < levels[high]:
            threshold = levels[low]
        else:
            count_below(levels + low, high - low, &threshold, &i, 1)
            code = low + i - (levels[low + i] > threshold)
        if left:
            replace_code(feature, missing, low)
        for i in range(feature.size):
            feature.codes[i] = feature.codes[i] > code
        feature.low, feature.high, feature.zero = 0, 1, feature.zero > code
        if improve(&self.search, feature, split):
            split.feature, split.code, split.threshold = j, code, threshold
            split.missing = Missing.LEFT if left else Missing.RIGHT if gaps else Missing.UNSEEN

    cdef bint try_feature(self, const Node* node, Py_ssize_t j, Py_ssize_t following, uint64_t* state,
                          Split* split) noexcept nogil:
        """Returns whether it varies in the node."""
        cdef int32_t missing
        cdef const double* levels = self.levels_of(j, &missing)
        self.read(node, j, following, True)
        if self.feature.low == self.feature.high:
            return False
        if self.random_thresholds:
            self.try_random_cut(j, levels, missing, state, split)
        else:
            self.try_all_cuts(j, missing, split)
        return True

    cdef bint try_tile(self, const Node* node, const int32_t* features, Py_ssize_t width, Split* split) noexcept nogil:
        """Returns whether any of the features in `tile` varies."""
        cdef Py_ssize_t i, k = improve_together(&self.search, self.tile, node.count, width, split)
        if k >= 0:
            split.feature, split.missing = features[k], Missing.UNSEEN
        if split.feature >= 0:
            return True
        for i in range(node.count):
            for k in range(width):
                if self.tile[i * lanes(self.values) + k] != self.tile[k]:
                    return True
        return False

    cdef void find_split(self, Node* node) noexcept nogil:
        """Draw max_features features, and more if all were constant. None can beat a split into pure children."""
        cdef const Summary* summary = &self.summary
        cdef Split split = Split(-INFINITY, 0, 0, -1, 0, Missing.UNSEEN)
        cdef double perfect = summary.weight * summary.impurity / summary.unit, root_weight = self.weights[0]
        cdef uint64_t state = node.seed, threshold_state = ~node.seed
        cdef Py_ssize_t j, width, drawn = 0, tried = 0, wanted = min(self.max_features, self.n_candidates)
        cdef bint varies = False, small = self.tile != NULL and 2 < node.count <= COMPARED_ROWS
        cdef const int32_t* rows = self.rows[node.depth % 2] + node.start
        self.search.limits = Limits(node.count, summary.weight, self.min_leaf,
                                    self.min_weight_share * root_weight * (1 - TIE), 0)
        self.search.lower, self.search.upper = node.lower, node.upper
        if self.constrained:
            self.search.slack = ROUNDING * (1 if summary.classes else abs(self.values[node - self.nodes]) + (
                sqrt(summary.impurity) if summary.criterion == Criterion.SQUARED_ERROR else summary.impurity))
        self.search.margin = TIE * max(perfect, 0.0) + 1e-300
        self.note_positions(node)
        while tried < self.n_candidates and (tried < self.max_features or not varies):
            width = max(1, min(lanes(self.values), wanted - tried)) if small else 1
            while drawn < min(tried + width + (not small), self.n_candidates):  # one more, which is prefetched
                self.swaps[drawn] = draw_next(self.candidates, drawn, self.n_candidates, &state)
                drawn += 1
            if width == 1:
                varies |= self.try_feature(node, self.candidates[tried], self.candidates[min(tried + 1, drawn - 1)],
                                           &threshold_state, &split)
            elif gather_tile(&self.ranks, rows, node.count, self.candidates + tried, width, self.tile,
                             lanes(self.values)):
                small = False
                continue
            else:
                varies |= self.try_tile(node, self.candidates + tried, width, &split)
            tried += width
            if split.gain + self.search.margin >= perfect or (node.count >= LISTEN_ROWS and self.interrupt.stopped()):
                break
        for j in range(drawn - 1, -1, -1):
            self.candidates[j], self.candidates[self.swaps[j]] = self.candidates[self.swaps[j]], self.candidates[j]
        split.gain = max(split.gain, 0.0) * summary.unit / (summary.outputs * root_weight)
        if split.feature >= 0 and split.gain >= self.min_decrease * (1 - TIE):
            node.split = split

    cdef void examine(self, Py_ssize_t parent) noexcept nogil:
        cdef Py_ssize_t index
        cdef Node* node
        cdef double* value
        for index in range(max(0, self.n_nodes - 2), self.n_nodes):
            node = self.nodes + index
            value = self.values + index * self.n_values
            summarise(&self.summary, self.rows[node.depth % 2] + node.start, node.count, value)
            self.neighbours[2 * index] = NULL
            self.weights[index] = self.summary.weight
            self.impurities[index] = self.summary.impurity / self.summary.outputs
            if self.constrained:
                value[self.n_values - 1] = min(max(value[self.n_values - 1], node.lower), node.upper)
                if self.n_values == 2:
                    value[0] = 1 - value[1]
            if not self.summary.pure and self.may_split(node):
                self.find_split(node)

    cdef void settle(self, Py_ssize_t index) noexcept nogil:
        cdef Node* node = self.nodes + index
        cdef int32_t missing, following
        cdef const double* levels = self.levels_of(node.split.feature, &missing)
        if self.packing:
            turn_to(&self.packs, node, self.rows[node.depth % 2] + node.start,
                    node.depth + PAYING_LEVELS < self.max_depth, &self.ranks, &self.summary)
        self.note_positions(node)
        self.read(node, node.split.feature, node.split.feature, False)
        if not self.random_thresholds:
            following = lowest_above(&self.feature, node.split.code)
            node.split.threshold = INFINITY
            if following < missing:
                self.neighbours[2 * index] = levels + highest_below(&self.feature, following)
                self.neighbours[2 * index + 1] = levels + following
        if node.split.missing == Missing.LEFT:
            replace_code(&self.feature, missing, 0)

    cdef void choose_sides(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        cdef int32_t code = self.nodes[index].split.code
        cdef const int32_t* codes = self.feature.codes
        cdef uint8_t* sides = self.sides
        for i in range(first, first + count):
            sides[i] = codes[i] <= code

    cdef object harvest(self):
        cdef Py_ssize_t i, count = self.n_nodes
        value, impurity, weight = np.empty((count, self.n_values)), np.empty(count), np.empty(count)
        n_rows = np.empty(count, np.int32)
        cdef double[:, ::1] values = value
        cdef double[::1] impurities = impurity, weights = weight
        cdef int32_t[::1] counts = n_rows
        with nogil:
            memcpy(&values[0, 0], self.values, count * self.n_values * sizeof(double))
            for i in range(count):
                impurities[i] = self.impurities[i]
                weights[i] = self.weights[i]
                counts[i] = self.nodes[i].count
        no_sets = np.empty(0, np.int32), np.zeros(1, np.intp), np.empty(0, np.uint32)
        tree = Trees(np.array([0, count], np.intp), *self.export(), value, *no_sets)
        return GrownTree(tree, impurity, n_rows, weight)


@cython.boundscheck(False)  # a sparse matrix may store nothing
cdef Ranks view_ranks(object given) except *:
    cdef const uint8_t[:, ::1] codes = given.codes.view(np.uint8)
    cdef const double[::1] levels = given.levels
    cdef const Py_ssize_t[::1] starts = given.starts, indptr = given.indptr
    cdef const int32_t[::1] indices = given.indices
    cdef Ranks ranks = Ranks(given.shape[0], given.shape[1], &codes[0, 0], given.codes.itemsize, &levels[0], &starts[0],
                             NULL, NULL, 0)
    if indptr is not None:
        ranks.indptr, ranks.indices = &indptr[0], &indices[0]
        ranks.zero = np.searchsorted(given.levels, 0)
    return ranks


def grow(ranks, const double[:, ::1] y, Py_ssize_t classes, const double[:, ::1] weights, const uint64_t[::1] seeds,
         const int32_t[:, ::1] columns, rules):
    """A GrownTree for each seed and row of weights, on that row of `columns` or, if it is None, on every feature.

    y is (n, outputs): numbers if `classes` is 0, and otherwise codes below it. Each tree needs a positive weight.
    """
    cdef Ranks view = view_ranks(ranks)
    cdef Py_ssize_t t, trees = seeds.shape[0], n_columns = view.d if columns is None else columns.shape[1]
    if (y.shape[0], weights.shape[0], weights.shape[1]) != (view.n, trees, view.n):
        raise ValueError("the shapes do not match")
    cdef InterruptCheck interrupt = InterruptCheck()
    cdef Arena arena = Arena()
    cdef int threads = team_size(200.0 * view.n * trees, trees)
    cdef PyObject** team = <PyObject**>arena.take(threads, sizeof(PyObject*))
    cdef ExactGrower grower
    for t in range(threads):
        grower = ExactGrower()
        grower.prepare(view.n, view.d, rules, interrupt)
        grower.equip(view, y, classes, rules)
        arena.blocks.append(grower)
        team[t] = <PyObject*>grower
    cdef list grown = [None] * trees
    cdef Py_ssize_t stride = 0 if columns is None else n_columns
    if columns is None:
        columns = np.arange(view.d, dtype=np.int32)[None]
    cdef const int32_t* allowed = &columns[0, 0]
    cdef Py_ssize_t* finished = <Py_ssize_t*>arena.zeros(1, sizeof(Py_ssize_t))
    # Each thread ends with a task of waiting, so that the caller's goes on listening for Ctrl-C.
    for t in prange(trees + threads, nogil=True, num_threads=threads, schedule="dynamic"):
        while t >= trees and finished[0] < trees and not interrupt.stopped():
            nap()
        if t < trees and not interrupt.stopped():
            (<ExactGrower>team[threadid()]).plant(&weights[t, 0], seeds[t], allowed + t * stride, n_columns)
            with gil:
                try:
                    grown[t] = (<ExactGrower>team[threadid()]).harvest()
                finally:
                    finished[0] += 1
    interrupt.check()
    return grown
