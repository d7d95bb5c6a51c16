"""An index's rows, as parts that never change. Adding and removing give a new `Snapshot`, so no search is disturbed.

A removed row is stamped with the version that removed it, which earlier snapshots ignore. Small parts merge as they
grow alike, and a part is rewritten once half its rows are gone, so each row is copied a logarithmic number of times.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Kind, host, kind_of, namespace, ops
from ..metrics import Metric
from ..threads import spans
from .corpus import Corpus

#: A part with fewer values than this takes in the next, whatever its size.
_SMALL = 1 << 15


class Part:
    """Rows whose ids count up from `first`, or else are the ascending `ids`."""

    def __init__(self, rows: Array, first: int = 0, ids: Array | None = None, *, is_mapped: bool = False) -> None:
        self.rows, self.first, self.ids, self.size = rows, first, ids, int(rows.shape[0])
        #: Whether the rows stay where they are, in a file or on the host, and may be too many to encode at once.
        self.is_mapped = is_mapped
        #: For each row, the version that removed it, or 0.
        self.stamps: Array | None = None
        #: Codes or a tree that came from a file, and that no search has yet taken up.
        self.stored: dict[str, Any] | None = None
        #: Checks the rows' values, if that has been put off.
        self.vet: Callable[[], Any] | None = None
        #: Whether any search has come yet. Codes or a tree are worth more if there will be several.
        self.is_searched = False
        #: By library: a corpus of the rows that were live at some version, and that version.
        self.corpora: dict[str, tuple[Corpus, int]] = {}

    def ids_at(self, places: Array) -> Array:
        if self.ids is None:
            return places + self.first if self.first else places
        return ops.take(kind_of(places).adopt(self.ids), places)

    def is_live(self, places: Array | None, version: int, kind: Kind) -> Array:
        """Say which of `places`, or of all the rows, were not removed by `version`."""
        stamps = kind.dense.adopt(self.stamps)
        stamps = stamps if places is None else ops.take(stamps, places)
        return (stamps == 0) | (stamps > version)

    def corpus(self, kind: Kind, metric: Metric, version: int) -> Corpus:
        """Return a corpus that has at least the rows that are live at `version`."""
        corpus, since = self.corpora.get(kind.library, (None, version + 1))
        if corpus is None or since > version:
            corpus = Corpus(kind.adopt(self.rows), metric.on(kind), vet=self.vet)
            self.corpora.setdefault(kind.library, (corpus, 0))
        return corpus

    def block(self, span: slice, kind: Kind) -> "Part":
        """Bring some of the rows into the memory of `kind`."""
        rows = kind.fetch(self.rows[span, :])
        host.release(self.rows[span, :])
        block = Part(rows, self.first + span.start, None if self.ids is None else kind.dense.adopt(self.ids[span]))
        block.stamps = None if self.stamps is None else kind.dense.adopt(self.stamps[span])
        return block


class Snapshot(NamedTuple):
    parts: tuple[Part, ...]
    #: How many rows of each part are live.
    counts: tuple[int, ...]
    #: The id that the next row will get.
    issued: int
    version: int = 0

    @property
    def size(self) -> int:
        return sum(self.counts)

    @property
    def is_plain(self) -> bool:
        """Whether all the rows are in one part, in memory, checked and live."""
        part = self.parts[0]
        return self.counts == (part.size,) and not part.is_mapped and part.vet is None

    def live(self, at: int) -> Array | None:
        """Return the places of a part's live rows, or None if that is all of them."""
        part = self.parts[at]
        if self.counts[at] == part.size:
            return None
        return ops.where_true(part.is_live(None, self.version, kind_of(part.stamps)))

    def batches(self, step: int) -> Iterator[tuple[Array, Array]]:
        """Yield the live rows, with their ids, in order."""
        for at, part in enumerate(self.parts):
            live = self.live(at)
            for span in spans(self.counts[at], step):
                if live is None:
                    yield part.rows[span, :], part.ids_at(ops.arange(span.stop - span.start, part.rows) + span.start)
                else:
                    yield ops.take(part.rows, live[span]), part.ids_at(live[span])

    def ids(self) -> Array:
        found = []
        for at, part in enumerate(self.parts):
            live = self.live(at)
            found.append(part.ids_at(ops.arange(part.size, part.rows) if live is None else live))
        kind = kind_of(found[0])
        return kind.xp.concat([kind.adopt(ids) for ids in found])

    def count_allowed(self, mask: Array) -> int:
        """Count the live rows that a mask of ids allows."""
        allowed = mask if self.size == self.issued else ops.take(mask, kind_of(mask).adopt(self.ids()))
        return int(namespace(mask).count_nonzero(allowed))

    def joined(self, start: int = 0, stop: int | None = None) -> Part:
        """Return one part with the live rows of some parts. It is a copy, unless one part has them all."""
        chosen = self._replace(parts=self.parts[start:stop], counts=self.counts[start:stop])
        first = chosen.parts[0]
        if len(chosen.parts) == 1 and chosen.size == first.size:
            return Part(first.rows, first.first, first.ids, is_mapped=first.is_mapped)
        if not chosen.size:
            return Part(first.rows[:0, :], first.first)
        rows, ids = zip(*chosen.batches(chosen.size), strict=True)
        every = namespace(ids[0]).concat(ids)
        low, high = int(every[0]), int(every[-1])
        return Part(ops.stack_rows(rows), low, None if high - low + 1 == chosen.size else every)

    def _spliced(self, start: int, stop: int) -> "Snapshot":
        part = self.joined(start, stop)
        parts, counts = list(self.parts), list(self.counts)
        keep = part.size > 0 or stop - start == len(parts)  # the last part stays, to tell the rows' width
        parts[start:stop], counts[start:stop] = [part] * keep, [part.size] * keep
        return self._replace(parts=tuple(parts), counts=tuple(counts))

    def added(self, rows: Array, is_mapped: bool) -> "Snapshot":
        part = Part(rows, self.issued, is_mapped=is_mapped)
        grown = Snapshot((*self.parts, part), (*self.counts, part.size), self.issued + part.size, self.version)
        start, size = len(self.parts), part.size
        while start and not (is_mapped or self.parts[start - 1].is_mapped):
            if self.counts[start - 1] > max(3 * size, _SMALL // rows.shape[1]):
                break
            start, size = start - 1, size + self.counts[start - 1]
        return grown if start == len(self.parts) else grown._spliced(start, len(grown.parts))

    def places_of(self, ids: np.ndarray) -> list[Array]:
        """Find distinct, ascending `ids` in each part, or raise if any is not live."""
        groups = np.split(ids, np.searchsorted(ids, [part.first for part in self.parts[1:]]))
        found = []
        for part, group in zip(self.parts, groups, strict=True):
            kind = kind_of(part.rows).dense
            xp, wanted = kind.xp, kind.adopt(group)
            places = wanted - part.first if part.ids is None else xp.searchsorted(part.ids, wanted)
            known = (places >= 0) & (places < part.size)
            if part.size:
                places = xp.where(known, places, 0)
                known &= part.ids_at(places) == wanted
                if part.stamps is not None:
                    known &= part.is_live(places, self.version, kind)
            if not xp.all(known):
                missing = group[int(ops.where_true(~known)[0])]
                cause = "was removed already" if 0 <= missing < self.issued else f"is not among 0 to {self.issued - 1}"
                raise ValueError(f"Row id {missing} {cause}. Nothing was removed.")
            found.append(places)
        return found

    def stamp(self, places: list[Array], version: int) -> None:
        for part, chosen in zip(self.parts, places, strict=True):
            if chosen.shape[0]:
                xp = namespace(chosen)
                stamps = (
                    xp.zeros(part.size, dtype=xp.int64, device=chosen.device) if part.stamps is None else part.stamps
                )
                part.stamps = ops.put(stamps, chosen, xp.full_like(chosen, version))
                kind_of(chosen).synchronize()

    def removed(self, places: list[Array]) -> "Snapshot":
        """Return the next version, once `places` bear its stamp."""
        counts = tuple(count - chosen.shape[0] for count, chosen in zip(self.counts, places, strict=True))
        after = Snapshot(self.parts, counts, self.issued, self.version + 1)
        for at in reversed(range(len(counts))):
            if 2 * counts[at] < self.parts[at].size and not (self.parts[at].is_mapped and counts[at]):
                after = after._spliced(at, at + 1)
        return after
