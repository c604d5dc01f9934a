"""Growing one boosted tree from histograms, with threads inside it.

Only the smaller child's histogram is made from its rows; the larger one's is what that leaves of the parent's. Threads
share a large node's rows, and a small node's features.
"""

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from fastml._compiled.bin_splitting cimport (
    Category,
    Parent,
    Scratch,
    mark_categories,
    split_categories,
    split_ordered,
    sum_of,
    tie,
    weight_of,
)
from fastml._compiled.binning cimport code_t
from fastml._compiled.cuts cimport Limits, place_cuts
from fastml._compiled.growth cimport Grower, Missing, Node, Split, draw_next
from fastml._compiled.histograms cimport (
    BLOCK,
    Gradients,
    clear_group,
    fill_block,
    fill_group,
    finish_feature,
    gather_bins,
    group_start,
    view_bins,
)
from fastml._compiled.lanes cimport Bin, make_bin
from fastml._compiled.runtime cimport team_size
from fastml._compiled.simd cimport ceil_div, round_up
from fastml._compiled.sorting cimport SLACK
from fastml._compiled.sweep cimport MOST_PARTS, part_start


cdef enum:
    GATHERED = 16384  # a node with no more rows than this has their gradients gathered once for all features
    SMALL_NODES = 8  # threads must pay in a node with this fraction of the rows, not only in the root
    POOL_BYTES = 1 << 24  # that histograms may take, or a quarter of what a float64 X does

cdef double MIN_HESSIAN = 1e-3, SMOOTHING = 10  # of a leaf, and of a category's step, as in scikit-learn


cdef inline void look_up(const code_t* codes, const int32_t* rows, Py_ssize_t count, const uint8_t* directions,
                         uint8_t* sides) noexcept nogil:
    """Several loads come before their stores, since a processor may let no load pass a store whose address it lacks."""
    cdef Py_ssize_t i, block
    cdef Py_ssize_t[8] found
    for block in range(count // 8):
        for i in range(8):
            found[i] = codes[rows[8 * block + i]]
        for i in range(8):
            sides[8 * block + i] = directions[found[i]]
    for i in range(count // 8 * 8, count):
        sides[i] = directions[codes[rows[i]]]


cdef inline void compare_codes(const uint8_t* codes, const int32_t* rows, Py_ssize_t count, uint8_t highest,
                               uint8_t* sides) noexcept nogil:
    """As `look_up`, if just the codes up to `highest` go left. They are compared in whole vectors."""
    cdef Py_ssize_t i, block
    cdef Py_ssize_t[8] places
    for block in range(count // 8):
        for i in range(8):
            places[i] = rows[8 * block + i]
        for i in range(8):
            sides[8 * block + i] = codes[places[i]]
    for i in range(count // 8 * 8, count):
        sides[i] = codes[rows[i]]
    for i in range(count):
        sides[i] = sides[i] <= highest


cdef Bin total_of(const Bin* bins, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef Bin total = make_bin(0, 0)
    for i in range(count):
        total = total + bins[i]
    return total


cdef class HistogramGrower(Grower):
    cdef int equip(self, object bins, object rules) except -1:
        view_bins(&self.binned, bins, self.arena.blocks)
        cdef Py_ssize_t t, d = self.binned.d, length = self.binned.length, largest = bins.sizes.max()
        cdef Py_ssize_t room = round_up(largest + SLACK, 8)
        cdef const uint8_t[:, ::1] interactions = rules.interactions
        self.l2, self.hessian_unit, self.feature_share = rules.l2, rules.hessian_unit, rules.feature_share
        self.branch_features = rules.branch_features or d
        if interactions is not None:
            self.interactions, self.n_interactions = &interactions[0, 0], interactions.shape[0]
        self.threads = team_size((<double>self.binned.n * d + 8 * length) / SMALL_NODES, MOST_PARTS)
        self.threaded = self.threads > 1
        self.n_slots = max(<Py_ssize_t>POOL_BYTES, 2 * self.binned.n * d) // (length * sizeof(Bin))
        self.n_slots = max(4, min(self.n_slots, self.max_leaves, 256))
        self.set_words = ceil_div(largest, 32) if bins.categorical.any() else 0
        self.sums = <Sums*>self.arena.take(self.capacity, sizeof(Sums))
        self.values = <double*>self.arena.take(self.capacity, sizeof(double))
        self.sets = <uint32_t*>self.arena.take(self.capacity * self.set_words, sizeof(uint32_t))
        self.pool = <Bin*>self.arena.take(self.n_slots * length, sizeof(Bin))
        self.owners = <int32_t*>self.arena.take(self.n_slots, sizeof(int32_t))
        self.others = <Bin*>self.arena.take(min(self.threads - 1, self.binned.n // BLOCK) * length, sizeof(Bin))
        self.gathered = <Bin*>self.arena.take(max(<int>GATHERED, self.threads * BLOCK), sizeof(Bin))
        self.allowed = <uint8_t*>self.arena.take(2 * d, 1)
        self.found = <Split*>self.arena.take(2 * d, sizeof(Split))
        self.candidates = <int32_t*>self.arena.take(d, sizeof(int32_t))
        self.directions = <uint8_t*>self.arena.take(room, 1)
        self.scratch = <Scratch*>self.arena.take(self.threads, sizeof(Scratch))
        for t in range(self.threads):
            place_cuts(&self.scratch[t].cuts, <double*>self.arena.zeros(6 * room, sizeof(double)), room)
            self.scratch[t].categories = <Category*>self.arena.take(room, sizeof(Category))
            self.scratch[t].bins = <Bin*>self.arena.zeros(room, sizeof(Bin))
        return 0

    cdef void plant(self, Gradients gradients) noexcept nogil:
        cdef int32_t i, n = self.binned.n
        cdef int32_t* rows = self.rows[0]
        for i in range(n):
            rows[i] = i
        memset(self.owners, -1, self.n_slots * sizeof(int32_t))
        self.gradients = gradients
        self.grow(n)

    cdef Bin* claim(self, Py_ssize_t index, Py_ssize_t sibling) noexcept nogil:
        """A histogram for this node: a free one, or that of the node whose split gains least."""
        cdef Py_ssize_t slot, owner, chosen = 0
        cdef double least = INFINITY
        for slot in range(self.n_slots):
            owner = self.owners[slot]
            if owner < 0 or self.nodes[owner].left >= 0 or (owner != sibling and self.nodes[owner].split.feature < 0):
                chosen = slot
                break
            if owner != sibling and self.nodes[owner].split.gain < least:
                chosen, least = slot, self.nodes[owner].split.gain
        self.owners[chosen] = index
        return self.pool + chosen * self.binned.length

    cdef void allow_features(self, Py_ssize_t index, uint8_t* allowed) noexcept nogil:
        """Those that the interaction constraints leave to the node, and of them a random share."""
        cdef Py_ssize_t j, group, above, used = 0, count = 0, d = self.binned.d
        cdef uint64_t state = self.nodes[index].seed
        memset(allowed, 0, d)
        above = self.sums[index].parent
        while above >= 0:
            used += not allowed[self.nodes[above].split.feature]
            allowed[self.nodes[above].split.feature] = True
            above = self.sums[above].parent
        if used < self.branch_features and not self.n_interactions:
            memset(allowed, 1, d)
        for group in range(self.n_interactions):
            above = self.sums[index].parent
            while above >= 0 and self.interactions[group * d + self.nodes[above].split.feature]:
                above = self.sums[above].parent
            for j in range(d if above < 0 else 0):
                allowed[j] |= self.interactions[group * d + j]
        if self.feature_share < 1:
            for j in range(d):
                self.candidates[count] = j
                count += allowed[j]
            memset(allowed, 0, d)
            for j in range(<Py_ssize_t>ceil(self.feature_share * count)):
                draw_next(self.candidates, j, count, &state)
                allowed[self.candidates[j]] = True

    cdef Parent describe(self, Py_ssize_t index, const Bin* histogram, Py_ssize_t sibling) noexcept nogil:
        """Give a node its value. The histogram in the result is NULL if the node may not be split."""
        cdef const Node* node = self.nodes + index
        cdef double total = sum_of(&self.gradients, self.sums[index].total)
        cdef double weight = weight_of(&self.gradients, self.sums[index].total)
        cdef double least = MIN_HESSIAN * self.hessian_unit
        self.values[index] = min(max(total / (max(weight, least) + self.l2), node.lower), node.upper)
        if histogram != NULL and self.may_split(node) and weight >= 2 * least:
            self.allow_features(index, self.allowed + sibling * self.binned.d)
        else:
            histogram = NULL
        return Parent(&self.gradients, histogram, Limits(node.count, weight, self.min_leaf, least, self.l2), total,
                      node.lower, node.upper, total * self.values[index], SMOOTHING * self.hessian_unit,
                      node.lower > -INFINITY or node.upper < INFINITY)

    cdef void finish_group(self, Py_ssize_t group, const int32_t* rows, Py_ssize_t count, Bin* histogram,
                           Py_ssize_t parts, Bin* rest, const Parent* parents, Scratch* scratch) noexcept nogil:
        """Complete the two siblings' histograms of these features, and search them while they are in the cache.

        The rows have been added to `parts` histograms already or, if that is 0, only gathered.
        """
        cdef Py_ssize_t k, j, side, d = self.binned.d
        cdef const Bin* bins
        cdef Split* split
        if not parts:
            clear_group(&self.binned, group, histogram)
            fill_group(&self.binned, group, rows, self.gathered, count, histogram)
        for k in range(group_start(&self.binned, group), group_start(&self.binned, group + 1)):
            j = self.binned.features[k]
            finish_feature(&self.binned, j, histogram, self.others, max(0, parts - 1), rest)
            for side in range(2):
                split = self.found + side * d + j
                split[0] = Split(parents[side].score, 0, 0, j, 0, Missing.UNSEEN)
                if parents[side].histogram == NULL or not self.allowed[side * d + j]:
                    continue
                bins = parents[side].histogram + self.binned.offsets[j]
                if self.binned.categorical[j]:
                    split_categories(parents + side, bins, self.binned.sizes[j], scratch, split)
                else:
                    split_ordered(parents + side, bins, self.binned.sizes[j], self.monotonic[j], scratch, split)

    cdef Bin* share_of(self, Py_ssize_t part, Bin* histogram) noexcept nogil:
        """The histogram that this part of a node's rows is added to."""
        return self.others + (part - 1) * self.binned.length if part else histogram

    cdef Py_ssize_t share_rows(self, const int32_t* rows, Py_ssize_t count, Bin* histogram) noexcept nogil:
        """Each thread adds blocks of the rows to a histogram of its own. Returns how many those are."""
        cdef Py_ssize_t part, group, block, first, blocks = ceil_div(count, BLOCK)
        cdef int parts = min(<Py_ssize_t>self.threads, blocks)
        blocks = round_up(blocks, parts)
        for part in prange(parts, num_threads=parts, schedule="static"):
            for group in range(self.binned.n_groups):
                clear_group(&self.binned, group, self.share_of(part, histogram))
        for block in prange(blocks, num_threads=parts, schedule="guided"):
            first = part_start(count, blocks, block)
            fill_block(&self.binned, &self.gradients, rows + first, part_start(count, blocks, block + 1) - first,
                       self.gathered + threadid() * BLOCK, self.share_of(threadid(), histogram))
        return parts

    cdef void measure(self, Py_ssize_t index, Bin* histogram, Py_ssize_t sibling, Bin* rest) noexcept nogil:
        """Make a node's histogram and find its split; and its sibling's too, if `rest` is their parent's histogram."""
        cdef const Node* node = self.nodes + index
        cdef const int32_t* rows = self.rows[node.depth % 2] + node.start
        cdef Py_ssize_t group, part, count = node.count, groups = self.binned.n_groups, parts = 0
        cdef int threads = min(self.threads, team_size(<double>count * self.binned.d + 2 * self.binned.length, groups))
        cdef Parent[2] parents
        if count > GATHERED or (groups < 4 * self.threads and count > BLOCK):
            parts = self.share_rows(rows, count, histogram)
            threads = min(self.threads, team_size(2.0 * parts * self.binned.length, groups))
        else:
            gather_bins(&self.gradients, rows, count, self.gathered)
        if index == 0:
            self.sums[0].total = total_of(self.gathered, 0 if parts else count)
            for part in range(parts):
                self.sums[0].total = self.sums[0].total + total_of(
                    self.share_of(part, histogram) + self.binned.offsets[0], self.binned.sizes[0] + 1)
        parents[0] = self.describe(index, histogram, 0)
        parents[1] = self.describe(sibling, rest, 1)
        if threads == 1:  # even a team of one costs a system call, which a small node does not repay
            for group in range(groups):
                self.finish_group(group, rows, count, histogram, parts, rest, parents, self.scratch)
        else:
            for group in prange(groups, num_threads=threads, schedule="static"):
                self.finish_group(group, rows, count, histogram, parts, rest, parents, self.scratch + threadid())
        self.choose_split(index, &parents[0], self.found)
        self.choose_split(sibling, &parents[1], self.found + self.binned.d)

    cdef void choose_split(self, Py_ssize_t index, const Parent* parent, const Split* found) noexcept nogil:
        cdef Py_ssize_t j
        cdef Split best = Split(parent.score, 0, 0, -1, 0, Missing.UNSEEN)
        for j in range(self.binned.d):
            if found[j].gain - best.gain > tie(found[j].gain):
                best = found[j]
        if best.feature < 0:
            return
        cdef const Bin* bins = parent.histogram + self.binned.offsets[best.feature]
        cdef Py_ssize_t size = self.binned.sizes[best.feature]
        if self.binned.categorical[best.feature]:
            self.sums[index].left = mark_categories(parent, bins, size, self.scratch, &best,
                                                    self.sets + index * self.set_words)
        else:
            self.sums[index].left = bins[best.code] + (bins[size] if best.missing == Missing.LEFT else make_bin(0, 0))
        best.gain -= parent.score
        self.nodes[index].split = best

    cdef void examine(self, Py_ssize_t parent) noexcept nogil:
        if parent < 0:
            self.sums[0].parent = -1
            self.measure(0, self.claim(0, -1), 0, NULL)
            return
        cdef Py_ssize_t slot, left = self.nodes[parent].left
        cdef Py_ssize_t small = left + (self.nodes[left + 1].count < self.nodes[left].count)
        cdef Py_ssize_t large = 2 * left + 1 - small
        self.sums[left].total = self.sums[parent].left
        self.sums[left + 1].total = self.sums[parent].total - self.sums[parent].left
        self.sums[left].parent = self.sums[left + 1].parent = parent
        if not self.may_split(self.nodes + large):
            self.describe(small, NULL, 0)
            self.describe(large, NULL, 1)
            return
        for slot in range(self.n_slots):
            if self.owners[slot] == parent:
                self.owners[slot] = large
                self.measure(small, self.claim(small, large), large, self.pool + slot * self.binned.length)
                return
        self.measure(large, self.claim(large, -1), small, NULL)
        if self.may_split(self.nodes + small):
            self.measure(small, self.claim(small, large), large, NULL)

    cdef void settle(self, Py_ssize_t index) noexcept nogil:
        cdef const Split* split = &self.nodes[index].split
        cdef Py_ssize_t code, size = self.binned.sizes[split.feature]
        cdef const uint32_t* words = self.sets + index * self.set_words
        if self.binned.categorical[split.feature]:
            for code in range(size):
                self.directions[code] = words[code // 32] >> code % 32 & 1
        else:
            memset(self.directions, 0, size)
            memset(self.directions, 1, split.code + 1)
        self.directions[size] = split.missing == Missing.LEFT

    cdef void choose_sides(self, Py_ssize_t index, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef const Node* node = self.nodes + index
        cdef const int32_t* rows = self.rows[node.depth % 2] + node.start + first
        cdef Py_ssize_t column = self.binned.columns[node.split.feature], n = self.binned.n
        cdef bint plain = not self.binned.categorical[node.split.feature] and node.split.missing != Missing.LEFT
        if column < self.binned.n_narrow and plain:
            compare_codes(self.binned.narrow + column * n, rows, count, node.split.code, self.sides + first)
        elif column < self.binned.n_narrow:
            look_up(self.binned.narrow + column * n, rows, count, self.directions, self.sides + first)
        else:
            look_up(self.binned.wide + (column - self.binned.n_narrow) * n, rows, count, self.directions,
                    self.sides + first)
