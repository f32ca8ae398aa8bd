"""A long stream recombined from real citations: `synthetic.py DATA COUNT > FILE`.

For time and memory only, never for accuracy. Each citation splices two real ones, so lengths
and common words are real. Some words are coined, from a pool that keeps growing, and some
headings are redrawn from all of MeSH by Zipf's law, each with its name put into the text.
"""

import sys
from itertools import accumulate
from random import Random

from streams import mesh_file, streams

from streamer import Citation
from streamer.formats.jsonl import encode
from streamer.formats.mesh import read_descriptors

COINED, REDRAWN = 0.02, 0.15
_LETTERS = str.maketrans("0123456789", "bkdafgomut")


def generate(data, count, seed=0, first=100_000_000):
    random = Random(seed)
    real = [citation for _, citations in streams(data) for citation in citations]
    words = [citation.abstract.split() for citation in real]
    full = [k for k, own in enumerate(words) if own]
    descriptors = read_descriptors(mesh_file(data))
    random.shuffle(descriptors)
    zipf = list(accumulate(1 / (rank + 300) for rank in range(len(descriptors))))
    for number in range(count):
        a = random.randrange(len(real))
        b = random.choice(full) if words[a] else a
        text = words[a][: len(words[a]) * 2 // 3] + words[b][len(words[b]) * 2 // 3 :]
        for _ in range(int(len(text) * COINED)):
            # By Heaps' law the pool grows as a power of the stream's length.
            word = int((30 * (number + 1) ** 0.75) ** random.random() ** 0.5)
            text[random.randrange(len(text))] = f"x{word}".translate(_LETTERS)
        headings = dict(zip(real[a].mesh_ids, real[a].mesh_names, strict=True))
        for id in list(headings):
            if random.random() < REDRAWN:
                (new,) = random.choices(descriptors, cum_weights=zipf)
                del headings[id]
                headings[new.id] = new.name
                if text:
                    text[random.randrange(len(text))] = new.name
        yield Citation(
            str(first + number),
            real[a].title,
            " ".join(text),
            real[a].journal,
            real[a].year,
            mesh_ids=tuple(headings),
            mesh_names=tuple(headings.values()),
        )


if __name__ == "__main__":
    sys.stdout.buffer.writelines(encode(c) + b"\n" for c in generate(sys.argv[1], int(sys.argv[2])))
