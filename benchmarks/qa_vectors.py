"""Do word vectors trained on MEDLINE help the reader? Cross-validates it with and without them.

    python benchmarks/qa_vectors.py TRAINING SQUAD MESH WORK_FOLDER CITATIONS...

The vectors factorise the PPMI matrix of word pairs, as skip-gram does implicitly.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from streamer import formats
from streamer.citation import Citation
from streamer.qa.encoder import Encoder
from streamer.qa.folder import Folder
from streamer.qa.knowledge import Knowledge
from streamer.qa.passages import stems_of
from streamer.qa.questions import ANSWERED, read_questions, read_squad
from streamer.qa.system import ENCODER, EPOCHS, SQUAD_SAMPLE
from streamer.qa.training import Trainer

DIMENSIONS, WINDOW, MIN_USES = 100, 5, 5


def word_vectors(paths):
    """Each stem's row number, and the rows. Row 0, all zeros, is for unknown words."""
    citations = [event for event in formats.read(*paths) if isinstance(event, Citation)]
    stems = [stem for c in citations for stem in stems_of(f"{c.title} {c.abstract}")]
    frequent = (stem for stem, uses in Counter(stems).items() if uses >= MIN_USES)
    numbers = {stem: number for number, stem in enumerate(frequent, 1)}
    print(f"{len(citations):,} citations, {len(stems):,} words, {len(numbers):,} vectors")
    text, shape = np.array([numbers.get(stem, 0) for stem in stems]), (len(numbers) + 1,) * 2
    pairs = sum(
        sparse.csr_array((np.full(len(text) - gap, 1 / gap), (text[gap:], text[:-gap])), shape)
        for gap in range(1, WINDOW + 1)
    )
    pairs = (pairs + pairs.T).tocoo()
    uses = pairs.sum(1)
    contexts = uses**0.75 / (uses**0.75).sum()
    pairs.data = np.log(pairs.data / uses[pairs.row] / contexts[pairs.col]).clip(min=0)
    left, sizes, _ = randomized_svd(
        pairs.tocsr().astype("f4"), DIMENSIONS, n_iter=4, random_state=0
    )
    # Entries about as large as the encoder's.
    table = normalize(left * np.sqrt(sizes)) * np.sqrt(DIMENSIONS)
    table[0] = 0
    return numbers, table.astype(np.float16)


def main(training, squad, mesh, work, *citations):
    questions = [q for q in read_questions(training) if q.type in ANSWERED]
    knowledge, general = Knowledge().using(Path(mesh)), read_squad(squad, SQUAD_SAMPLE)
    plain, widened = Folder(Path(work)), Folder(Path(work, "with-vectors"))
    widened.path.mkdir(parents=True, exist_ok=True)
    encoder = Encoder(ENCODER)
    trainer = Trainer(questions, general, knowledge, plain, lambda stage, share: None)
    cached = list(trainer.encode(encoder))
    print("without", trainer.run(iter(cached), EPOCHS))

    numbers, table = word_vectors(citations)

    def widen(rows, question, passage):
        asked, words = (table[[numbers.get(s, 0) for s in t.stems]] for t in (question, passage))
        return np.hstack([np.vstack([asked.mean(0), words]), rows])

    trainer.folder = widened
    vectors = (widen(rows, *pair) for rows, pair in zip(cached, trainer.pairs, strict=True))
    print("with", trainer.run(vectors, EPOCHS))


if __name__ == "__main__":
    main(*sys.argv[1:])
