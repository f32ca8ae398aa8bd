"""BioASQ's hierarchical measures, which give credit for a label near the right one.

They follow Kosmopoulos et al., "Evaluation measures for hierarchical classification" (2015),
with the distance limits of the official evaluator.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from streamer.mesh.descriptor import Descriptor

ANCESTOR_EDGES = 5
PATH_EDGES = 4
MAX_TIES = 16

# Male and Female have no tree number. BioASQ puts them among persons.
_UNPLACED = {"D005260": "M", "D008297": "M"}

Path = tuple[int, ...]
Overlap = tuple[int, int, int]  # The sizes of the intersection, the gold and the predicted set.


class _Node(NamedTuple):
    ancestors: frozenset[int]
    # The shortest paths from this node up to each that it can reach, itself included.
    paths: dict[int, list[Path]]
    distances: dict[int, int]


def edges_of(descriptors: Iterable[Descriptor]) -> list[tuple[str, str]]:
    """A release's (parent, child) pairs, under BioASQ's root and category nodes."""
    owners = {number: d.id for d in descriptors for number in d.tree_numbers}
    edges = {(f"category {letter}", id_) for id_, letter in _UNPLACED.items()}
    for number, id_ in owners.items():
        above = number.rpartition(".")[0]
        while above and above not in owners:
            above = above.rpartition(".")[0]
        edges.add((owners[above] if above else f"category {number[:1]}", id_))
    edges |= {("MeSH", parent) for parent, _ in edges if parent.startswith("category ")}
    return sorted(edges)


class Hierarchy:
    """A graph under an artificial root, from which also hang any `labels` that it lacks."""

    def __init__(self, edges: Iterable[tuple[str, str]], labels: Iterable[str] = ()) -> None:
        edges = set(edges)
        placed = {label for edge in edges for label in edge}
        self.outside = set(labels) - placed
        # Numbers settle ties, so they must not depend on the order of any file.
        self.numbers = {label: n for n, label in enumerate(sorted(placed | self.outside))}
        self._root = len(self.numbers)
        # Every path ends here, so that any two labels meet within the limit.
        self._beyond = self._root + 1
        self._parents: dict[int, list[int]] = {self._root: []}
        for parent, child in sorted(edges):
            self._parents.setdefault(self.numbers[child], []).append(self.numbers[parent])
        self._nodes: dict[int, _Node] = {}

    def overlaps(self, gold: set[int], predicted: set[int]) -> tuple[Overlap, Overlap]:
        """How two sets overlap when extended by all ancestors, and by the lowest common ones."""
        nodes = self._nodes
        for label in (gold | predicted).difference(nodes):
            nodes[label] = self._explore(label)
        above_gold = set().union(*[nodes[label].ancestors for label in gold])
        above_predicted = set().union(*[nodes[label].ancestors for label in predicted])
        # MeSH has cycles, in which every label of a set may be above another.
        lowest = self._join(gold - above_gold or gold, predicted - above_predicted or predicted)
        return _overlap(gold | above_gold, predicted | above_predicted), _overlap(*lowest)

    def _explore(self, label: int) -> _Node:
        ancestors: set[int] = set()
        paths: dict[int, list[Path]] = {label: [(label,)]}
        level = [label]
        for edges in range(1, ANCESTOR_EDGES + 1):
            reached: dict[int, list[Path]] = defaultdict(list)
            for node in level:
                parents = self._parents.get(node, [self._root])
                ends = [self._beyond] if edges > PATH_EDGES or not parents else parents
                ancestors.update(parents)
                for end in ends:
                    if end not in paths:
                        reached[end] += [(*path, end) for path in paths[node][:MAX_TIES]]
            paths |= reached
            level = [node for node in reached if node != self._beyond]
        if self._beyond not in paths:  # A cycle with no way out.
            longest = max((found[0] for found in paths.values()), key=len)
            paths[self._beyond] = [(*longest, self._beyond)]
        distances = {node: len(found[0]) - 1 for node, found in paths.items()}
        return _Node(frozenset(ancestors - {label}), paths, distances)

    def _join(self, gold: set[int], predicted: set[int]) -> tuple[set[int], set[int]]:
        """Extends both sets by the fewest paths that join each label to the other set."""
        if not gold or not predicted or gold == predicted:
            return gold, predicted
        candidates = self._candidates(gold, predicted)
        shared = gold & predicted
        accepted = _cover({node: ends[0] | ends[1] for node, ends in candidates.items()}, shared)
        wanted = gold.union(predicted, accepted)

        def path(label: int, ancestor: int) -> Path:
            ties = self._nodes[label].paths[ancestor]
            if len(ties) == 1:
                return ties[0]
            return max(ties, key=lambda tie: (len(wanted.intersection(tie)), -sum(tie)))

        extended, joined = (set(gold), set(predicted)), (set(shared), set(shared))
        for ancestor in sorted(accepted):
            ends = candidates[ancestor]
            fresh = ends[0] - joined[0], ends[1] - joined[1]
            for side in (0, 1):
                for label in fresh[side]:
                    extended[side].update(path(label, ancestor))
                joined[side].update(fresh[side])
                if fresh[1 - side] and not fresh[side]:
                    nearest = min(
                        sorted(ends[side]), key=lambda end: self._nodes[end].distances[ancestor]
                    )
                    extended[side].update(path(nearest, ancestor))
        return extended

    def _candidates(self, *sides: set[int]) -> dict[int, tuple[set[int], set[int]]]:
        """The ancestors on the shortest ways from each wrong label to the other side.

        Each comes with the labels that it connects, the gold ones and the predicted ones.
        """
        candidates: dict[int, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
        for side in (0, 1):
            others = [(other, self._nodes[other].distances) for other in sides[1 - side]]
            nearest: dict[int, int] = {}
            for _, distances in others:
                for node, distance in distances.items():
                    if node not in nearest or distance < nearest[node]:
                        nearest[node] = distance
            for label in sides[side] - sides[1 - side]:
                up = self._nodes[label].distances
                ways = [(up[node] + nearest[node], node) for node in up if node in nearest]
                shortest = min(ways)[0]
                for length, node in ways:
                    if length == shortest:
                        ends, down = candidates[node], nearest[node]
                        ends[side].add(label)
                        ends[1 - side].update([o for o, to in others if to.get(node) == down])
        return candidates


def _cover(connects: dict[int, set[int]], served: set[int]) -> list[int]:
    """Chooses enough ancestors to connect every label that is not `served` already."""
    choices = Counter(chain.from_iterable(connects.values()))
    served, accepted = set(served), []
    for node in sorted(connects, key=lambda node: (len(connects[node]), node), reverse=True):
        labels = connects[node]
        if 1 not in map(choices.get, labels):
            choices.subtract(labels)
        elif not labels <= served:
            accepted.append(node)
            served |= labels
    return accepted


def _overlap(gold: set[int], predicted: set[int]) -> Overlap:
    return len(gold & predicted), len(gold), len(predicted)
