"""Signals and their tables as the plain arrays that the compiled pass reads."""

from collections.abc import Sequence

import numpy as np

from skcf._data.products import as_rows, largest, no_rows, places_among, stacked, transposed
from skcf._data.sparse import kept, lengths
from skcf._kernels.rows import Rows
from skcf._kernels.signals import BY_TIME, OWN, SPARSE, Packed, Plan
from skcf._recommend.log import EventLog
from skcf._recommend.signal import (
    HAS,
    DenseTable,
    Neighbors,
    Product,
    Signal,
    Source,
    SparseTable,
    Trait,
    Vectors,
)
from skcf._recommend.tables import Tables, sources_of


def pack_tables(
    signals: Sequence[Signal], tables: Tables, log: EventLog
) -> tuple[Packed, dict[Source, int]]:
    """The tables, and each source's offset: its number among those of its kind.

    Sparse tables and neighbours are stacked in one matrix, so their offset is their first row.
    """
    offsets: dict[Source, int] = {}
    parts = [no_rows(0)]
    for source, table in zip(sources_of(signals, SparseTable), tables.sparse, strict=True):
        offsets[source] = sum(len(lengths(part)) for part in parts)
        parts.append(_transposed_and_cut(table.rows, source.longest))
    for neighbors in sources_of(signals, Neighbors):
        offsets[neighbors] = sum(len(lengths(part)) for part in parts)
        parts += neighbors.count(log)

    for number, dense in enumerate(sources_of(signals, DenseTable)):
        offsets[dense] = number
    for number, vectors in enumerate(sources_of(signals, Vectors)):
        offsets[vectors] = number
    traits = sources_of(signals, Trait)
    counts = np.zeros((log.n_items, len(traits)), np.float32)
    for column, trait in enumerate(traits):
        offsets[trait] = column
        counts[:, column] = trait.count(log)

    typical_count = np.exp(np.average(np.log(log.item_counts), weights=log.item_counts))
    packed = Packed(
        sparse=stacked(parts),
        dense=tables.dense,
        vectors=tables.vectors,
        places=places_among(tables.common_items, log.n_items),
        traits=counts,
        rarities=np.sqrt(typical_count / log.item_counts, dtype=np.float32),
    )
    return packed, offsets


def _transposed_and_cut(table: Rows, longest: int) -> Rows:
    """For each item, the items that it predicts: only the `longest` with the most weight."""
    n_items = len(lengths(table))
    rows = transposed(table, n_items)
    long = np.flatnonzero(lengths(rows) > longest)
    items, weights = largest(as_rows(long[:, None]), rows, n_items, longest)
    is_kept = np.repeat(lengths(rows) <= longest, lengths(rows))
    # The best of each long row take its first places.
    places = rows.starts[long, None] + np.arange(longest)
    rows.columns[places] = items
    rows.values[places] = weights
    is_kept[places] = True
    return kept(rows, is_kept)


def plan_of(signals: Sequence[Signal], offsets: dict[Source, int], span: float) -> Plan:
    """The signals as numbers, given their sources' `offsets` and the log's `span` in seconds.

    A *view* weighs a history's items. The kinds up to `OWN` are sums that may *vote* on candidates.
    """
    views = list(dict.fromkeys(signal.view for signal in signals))
    names = [signal.name for signal in signals]
    numbers = np.zeros((len(signals), 3), np.int64)
    for row, signal in zip(numbers, signals, strict=True):
        source = signal.source
        if isinstance(source, Product):
            row[:] = signal.kind, names.index(source.first), names.index(source.second)
        else:
            row[:] = signal.kind, views.index(signal.view), offsets.get(source, 0)
    n_sums = sum(signal.kind <= OWN for signal in signals)  # Signals are in order of kind.
    votes = np.array([signal.votes for signal in signals], np.float32)
    if not any(s.votes and s.kind == SPARSE and s.view == HAS for s in signals):
        # No voter reaches the whole catalogue from the whole history, so all that can must help.
        votes[:n_sums][votes[:n_sums] == 0] = 1
    return Plan(
        views=np.array([(view.counts, view.fades) for view in views], np.int64).reshape(-1, 2),
        half_lives=np.array([v.half_life * (span if v.fades == BY_TIME else 1.0) for v in views]),
        signals=numbers,
        votes=votes,
        n_sums=n_sums,
    )
