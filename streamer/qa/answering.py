"""Questions in, exact answers out, by any of the four systems."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from streamer.errors import SettingsError
from streamer.qa.answers import Answer, answers
from streamer.qa.evidence import Evidence
from streamer.qa.folder import Folder
from streamer.qa.knowledge import Knowledge
from streamer.qa.questions import Question
from streamer.qa.scorers import THRESHOLD, WEIGHTS, Scorer, Scores
from streamer.qa.system import System, require_extra

GROUP = 64  # Questions in memory at once.


class Answerer:
    """With a model the default system is `combined`; without, `scorers`."""

    def __init__(
        self,
        model: Path | None = None,
        system: System | None = None,
        weights: Scores | None = None,
        mesh: Path | None = None,
        medline: Sequence[Path] = (),
    ) -> None:
        self.system = system or (System.COMBINED if model else System.SCORERS)
        self.weights = weights or WEIGHTS
        neural = self.system is not System.SCORERS
        if neural and weights:
            raise SettingsError("--weights applies only to --system scorers")
        if neural and not model:
            raise SettingsError(
                f"--system {self.system} needs --model DIR; make one with `streamer qa train`"
            )
        known = Folder(model).read_knowledge() if model else Knowledge()
        self.knowledge = known.using(mesh, medline)
        self.model = None
        if neural and model:
            require_extra()
            from streamer.qa.neural import Model

            self.model = Model(Folder(model))

    def answer(self, questions: Sequence[Question]) -> Iterator[list[Answer]]:
        """The answers to each factoid or list question, best first."""
        for start in range(0, len(questions), GROUP):
            cases = [Evidence(q, self.knowledge) for q in questions[start : start + GROUP]]
            if self.model is None:
                yield from (answers(e, Scorer(e).rank(self.weights), THRESHOLD) for e in cases)
                continue
            for evidence, examples in zip(cases, self.model.examples(cases), strict=True):
                ranked = self.model.rank(self.system, evidence, examples)
                yield answers(evidence, ranked, self.model.threshold(self.system))
