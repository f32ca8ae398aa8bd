"""The indexer for notebooks, with River's multi-label conventions."""

import shutil
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from streamer.citation import Citation, Deletion, Event, Prediction
from streamer.engine import STRIDE, Engine
from streamer.errors import InputError, StateError
from streamer.formats import jsonl
from streamer.formats.mesh import read_descriptors
from streamer.settings import ModelSettings, Settings, validated
from streamer.store.database import FILE

if TYPE_CHECKING:
    from streamer.models.explain import Explanation

Input = Citation | Mapping[str, Any]
Labels = Mapping[str, bool] | Iterable[str]


class Model:
    """A model that lives as long as this object, unless it is saved.

    It is the engine that `streamer replay` drives, so a citation is learnt only once, and a saved
    model is a state folder. Keyword arguments are the model's settings.
    """

    def __init__(self, mesh: str | Path | None = None, **settings: Any) -> None:
        self._open(TemporaryDirectory(), validated(ModelSettings, settings))
        if mesh is not None:
            with self._engine.transaction() as journal:
                self._engine.load_mesh(journal, read_descriptors(mesh))

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """A copy of the model in a state folder, which further learning leaves as it is."""
        if not Path(folder, FILE).exists():
            raise StateError(f"{folder}: no saved model here")
        model, scratch = cls.__new__(cls), TemporaryDirectory()
        _copy(Path(folder), Path(scratch.name))
        model._open(scratch, ModelSettings())
        return model

    def save(self, folder: str | Path) -> None:
        """Writes a state folder, which must be new or empty."""
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise StateError(f"{folder}: not empty; save into a new folder")
        self._engine.checkpoint()
        _copy(self._engine.state.folder, Path(folder))

    @property
    def learnt(self) -> int:
        return self._engine.indexer.learnt

    def learn_one(self, x: Input | Deletion, y: Labels | None = None) -> None:
        """Learns the citation's own headings, or else `y`: descriptor ids or names."""
        self.learn_many([x], None if y is None else [y])

    def learn_many(
        self, xs: Iterable[Input | Deletion], ys: Iterable[Labels] | None = None
    ) -> None:
        pairs = ((x, None) for x in xs) if ys is None else zip(xs, ys, strict=True)
        refused: list[str] = []
        while events := [_event(x, y) for x, y in islice(pairs, STRIDE)]:
            with self._engine.transaction() as journal:
                refused += [cause for _, cause in self._engine.process(journal, events).refused]
            self._engine.checkpoint_if_due()
        if refused:
            raise InputError(f"{refused[0]} ({len(refused)} refused; the rest were learnt)")

    def predict_one(self, x: Input) -> dict[str, bool]:
        """The predicted descriptor ids, best first. Any other label is false."""
        return {heading.id: True for heading in self.predict_many([x])[0].labels}

    def predict_proba_one(self, x: Input) -> dict[str, dict[bool, float]]:
        """Scores for all the labels that were considered, which `fused` makes probabilities."""
        indexer = self._engine.indexer
        rankings = indexer.rank([_citation(x)]).rankings
        ranking = (
            rankings.get("fused") or rankings[indexer.settings.members[indexer.routing.baseline]]
        )
        scored = zip(ranking.labels[0].tolist(), ranking.scores[0].tolist(), strict=True)
        return {
            indexer.vocabulary.ids[n]: {True: p, False: 1 - p}
            for n, p in islice(scored, ranking.sizes[0])
        }

    def predict_many(self, xs: Iterable[Input], member: str = "mule") -> list[Prediction]:
        """Headings with their names and scores, for each citation."""
        citations, predictions = map(_citation, xs), []
        while batch := list(islice(citations, STRIDE)):
            predictions += self._engine.indexer.predict(batch, member)
        return predictions

    def explain_one(self, x: Input, member: str = "mule") -> "Explanation":
        """The prediction, with each heading's words, terms, similar citations and route."""
        from streamer.models.explain import explain

        return next(explain(self._engine.indexer, [_citation(x)], member))

    def _open(self, scratch: TemporaryDirectory[str], settings: ModelSettings) -> None:
        # Built without the environment, which may name a live database.
        chosen = {key: getattr(settings, key) for key in settings.model_fields_set}
        self._scratch = scratch
        self._engine = Engine(Settings.model_construct(state=Path(scratch.name), **chosen))


def _citation(x: Input) -> Citation:
    """Reads a citation as a line of JSON would be. Without a PMID, its text stands in for one."""
    fields = msgspec.to_builtins(x) if isinstance(x, Citation) else dict(x)
    if "pmid" not in fields:
        fields["pmid"] = 10**17 + xxh3_64_intdigest(repr(sorted(fields.items())).encode()) % 10**17
    event = jsonl.decode_event(msgspec.json.encode(fields))
    if isinstance(event, Deletion):
        raise InputError(f"PMID {event.pmid} is a deletion, not a citation")
    return event


def _event(x: Input | Deletion, y: Labels | None) -> Event:
    if isinstance(x, Deletion):
        return x
    if y is None:
        return _citation(x)
    labels = [y] if isinstance(y, str) else [k for k in y if not isinstance(y, Mapping) or y[k]]
    return replace(_citation(x), mesh_names=tuple(sorted(labels)), mesh_ids=())


def _copy(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    with (
        closing(sqlite3.connect(source / FILE)) as old,
        closing(sqlite3.connect(target / FILE)) as new,
    ):
        old.backup(new)
    shutil.copytree(source / "snapshots", target / "snapshots")
