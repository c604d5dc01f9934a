"""Collections that are made, partition by partition, from one Dask frame.

The task graph shows the partition at which they part ways. The steps from there on are run in a single task, so they
all see one order of its rows, however Dask shuffled it. Whether the steps keep that order is found by experiment: they
are run on the partition with its rows relabelled. Keys are only ever compared, and no task is looked into.
"""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import numpy as np
from dask.core import get, get_dependencies
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastml._base.chunks.dask_parts import Parts, is_labelled
from fastml._typing import Array, Data

Graph = dict[Hashable, Any]
Needs = dict[Hashable, set[Hashable]]  # the keys that each task reads
TRACER = "fastml-row"  # the name of the index that is put on a partition to follow its rows
ROUNDING = 1e-4  # of a column's range: a float32 product may differ by this much with its row's place in a block


class UnpairedError(ValueError):
    """Nothing shows that rows of X and of a vector belong together."""

    @classmethod
    def because(cls, cause: str) -> "UnpairedError":
        return cls(
            f"Cannot tell which rows of y, sample_weight or offset belong to which rows of X: {cause}. Put them in one "
            "Dask frame, before any merge or sort, and name the columns, as in fit(frame, 'target', sample_weight='w')."
        )


class Branches(NamedTuple):
    """The steps from one partition, the first of ``inputs``, to a list with a block of each collection."""

    steps: Graph
    inputs: list[Hashable]
    output: Hashable

    def run(self, *values: Any) -> Any:
        return get(self.steps, [self.output], dict(zip(self.inputs, values, strict=True)))[0]

    def checked(self, *values: Any) -> Any:
        try:
            kept = self._keep_order(*values)
        except Exception as error:  # the user's steps may need the true index, and may fail in any way without it
            raise UnpairedError.because("their rows could not be followed from the frame that they share") from error
        if not kept:
            raise UnpairedError.because("they were merged, filtered, sorted or given a new index separately")
        return self.run(*values)

    def _keep_order(self, partition: Data, *rest: Any) -> bool:
        import pandas as pd

        n = len(partition)
        traced = partition.set_axis(pd.RangeIndex(n, 0, -1, name=TRACER))  # falling, so that sorting by it shows
        blocks = self.run(traced, *rest)
        if all(map(is_labelled, blocks)):
            return all(block.index.name == TRACER and block.index.equals(blocks[0].index) for block in blocks)
        # An array has no labels. It follows the partition if, when those rows are moved down by one, its own are too.
        order = np.roll(np.arange(n), 1)
        return all(
            block.index.equals(traced.index) if is_labelled(block) else _is_reordered(moved, block, order)
            for block, moved in zip(blocks, self.run(traced.iloc[order], *rest), strict=True)
        )


def _is_reordered(moved: Array, block: Array, order: Array) -> bool:
    if not len(moved) == len(block) == len(order):
        return False
    if block.dtype.kind != "f" or not block.size:
        return bool(np.array_equal(moved, block[order]))
    moved = np.nan_to_num(moved, posinf=0, neginf=0)
    block = np.nan_to_num(block, posinf=0, neginf=0)
    return bool((abs(moved - block[order]) <= ROUNDING * np.ptp(block, axis=0)).all())


def _pack(*blocks: Data) -> list[Data]:
    return list(blocks)


def _own_tasks(graph: Graph, outputs: list[Hashable]) -> list[Needs]:
    """For each output, the tasks that are nearer to it than to any other. A shuffle or a column's mean is nobody's."""
    own: list[Needs] = [{} for _ in outputs]
    reached = {key: {number} for number, key in enumerate(outputs)}
    seen = set(reached)
    while reached:
        further: dict[Hashable, set[int]] = {}
        for key, (number, *others) in reached.items():
            if not others:
                own[number][key] = get_dependencies(graph, key)
                for needed in own[number][key] - seen:
                    further.setdefault(needed, set()).add(number)
        reached = further
        seen.update(further)
    return own


def _ancestry(needs: Needs, keys: Iterable[Hashable], stops: Iterable[Hashable] = ()) -> set[Hashable]:
    """Those of the keys that are in ``needs``, and all there that they are made from, as far back as ``stops``."""
    found: set[Hashable] = set()
    waiting = list(keys)
    last = set(stops)
    while waiting:
        if (key := waiting.pop()) in needs and key not in found:
            found.add(key)
            waiting.extend(() if key in last else needs[key])
    return found


def _branches(graph: Graph, needs: Needs, output: Hashable) -> Branches | None:
    """None unless the blocks that ``output`` lists go back to a single partition."""
    shared = set.intersection(*(_ancestry(needs, [block]) for block in needs[output]))
    forks = _ancestry(needs, [output], shared) & shared
    sources = [fork for fork in forks if not _ancestry(needs, needs[fork]) & forks]  # a shared mask is a fork too
    if len(sources) != 1:
        return None
    readers: Needs = {key: set() for key in needs}
    for key, needed in needs.items():
        for one in needed & needs.keys():
            readers[one].add(key)
    steps = _ancestry(readers, readers[sources[0]])
    others = set().union(*(needs[key] for key in steps)) - steps - set(sources)
    return Branches({key: graph[key] for key in steps}, [*sources, *others], output)


class Lineage(NamedTuple):
    graph: Graph
    chunks: list[Branches]

    @classmethod
    def of(cls, collections: list[Data]) -> "Lineage | None":
        """None unless, in every chunk, these collections go back to one partition."""
        columns = [Parts.of(one, optimise=False).blocks for one in collections]
        if len(set(map(len, columns))) > 1:
            return None
        graph = {key: task for blocks in columns for key, task in blocks[0].dask.items()}
        name = f"pack-{uuid4().hex}"
        packs: Graph = {
            (name, number): (_pack, *(block.key for block in blocks))
            for number, blocks in enumerate(zip(*columns, strict=True))
        }
        return cls._found(graph | packs, list(packs))

    @classmethod
    def optimised(cls, frames: list[Data]) -> "Lineage | None":
        """The same after Dask has optimised the frames together, so that it reads only the columns that they need."""
        packed = frames[0].map_partitions(_pack, *frames[1:], meta=(None, object), enforce_metadata=False)
        try:
            packs = packed.optimize(fuse=False).to_delayed(optimize_graph=False)
        except KeyError:  # Dask can drop a column that a step still names, as after ``categorize``
            return None
        graph = dict(packs[0].dask)
        if len(get_dependencies(graph, packs[0].key)) != len(frames):
            return None
        return cls._found(graph, [pack.key for pack in packs])

    @classmethod
    def _found(cls, graph: Graph, outputs: list[Hashable]) -> "Lineage | None":
        chunks = [_branches(graph, *own) for own in zip(_own_tasks(graph, outputs), outputs, strict=True)]
        found = [branches for branches in chunks if branches is not None]
        return cls(graph, found) if len(found) == len(chunks) else None

    def packs(self, *, check: bool) -> list[Any]:
        """For each chunk, a delayed list with a block of each collection."""
        name = f"lineage-{uuid4().hex}"
        graph = HighLevelGraph.from_collections(name, self.graph, dependencies=())
        return [
            dask.delayed(branches.checked if check else branches.run, traverse=False)(
                *(Delayed(key, graph, layer=name) for key in branches.inputs)
            )
            for branches in self.chunks
        ]
