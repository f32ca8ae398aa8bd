"""One peer, from the benchmark's files to scored labels: `peers.py NAME TRAIN TEST`.

Prints a JSON list with each test citation's [descriptor id, score] pairs. Peers use two
threads where they can. The caller gives each the threshold that is best on the test part.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

TOP = 40
THREADS = 2


def text_rows(matrix, labels):
    """Lines of `1,2 7:0.5 9:0.25`, the layout that Omikuji and Vowpal Wabbit read."""
    for row, own in enumerate(labels):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        pairs = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
        yield ",".join(map(str, own)), " ".join([f"{i}:{x:.4f}" for i, x in pairs])


def omikuji(train, labels, test, count, folder):
    import omikuji

    with (folder / "train").open("w") as file:
        print(*train.shape, count, file=file)
        file.writelines(f"{y} {x}".strip() + "\n" for y, x in text_rows(train, labels))
    model = omikuji.Model.train_on_data(str(folder / "train"), n_threads=THREADS)
    model.init_prediction_thread_pool(THREADS)
    return [model.predict(list(zip(x.indices, x.data, strict=True)), top_k=TOP) for x in test]


def napkinxc(train, labels, test, count, folder):
    from napkinxc.models import PLT

    model = PLT(str(folder / "model"), threads=THREADS, seed=1)
    model.fit(train, labels)
    return model.predict_proba(test, top_k=TOP)


def vowpalwabbit(train, labels, test, count, folder):
    from vowpalwabbit import Workspace

    # One file and one run: lines without labels are only predicted, and no model is saved.
    with (folder / "data").open("w") as file:
        file.writelines(f"{y} | {x}\n" for y, x in text_rows(train, labels))
        file.writelines(f"| {x}\n" for _, x in text_rows(test, [()] * test.shape[0]))
    Workspace(
        f"--plt {count} --kary_tree 16 -b 27 -l 2 --loss_function logistic --threshold 0.1 "
        f"--probabilities --quiet -d {folder / 'data'} -p {folder / 'said'}"
    ).finish()
    lines = (folder / "said").read_text().splitlines()[-test.shape[0] :]
    pairs = ([pair.split(":") for pair in line.split(",") if pair] for line in lines)
    return [[(int(label), score) for label, score in row if int(label) < count] for row in pairs]


def liblinear(train, labels, test, count, folder):
    from joblib import Parallel, delayed
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.svm import LinearSVC

    truth = MultiLabelBinarizer(sparse_output=True).fit_transform(labels).tocsc()

    def margins(label):
        return LinearSVC().fit(train, truth[:, label].toarray().ravel()).decision_function(test)

    scores = np.column_stack(Parallel(THREADS)(map(delayed(margins), range(count))))
    return [[(label, row[label]) for label in np.argsort(-row)[:TOP]] for row in scores]


PEERS = {peer.__name__: peer for peer in (omikuji, napkinxc, vowpalwabbit, liblinear)}


def main(name, *paths):
    # Some peers log to standard output from native code.
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    train, test = ([json.loads(line) for line in Path(p).read_bytes().splitlines()] for p in paths)
    texts = [
        [f"{c.get('title', '')} {c.get('abstractText', '')}" for c in part]
        for part in (train, test)
    ]
    tfidf = TfidfVectorizer(
        ngram_range=(1, 2), stop_words="english", min_df=2, sublinear_tf=True, dtype=np.float32
    )
    known, unknown = tfidf.fit_transform(texts[0]), tfidf.transform(texts[1])
    known.sort_indices()
    numbers = {}
    labels = [sorted({numbers.setdefault(i, len(numbers)) for i in c["meshIds"]}) for c in train]
    with tempfile.TemporaryDirectory() as folder:
        ranked = PEERS[name](known, labels, unknown, len(numbers), Path(folder))
    ids = list(numbers)
    with result:
        json.dump([[(ids[label], float(score)) for label, score in row] for row in ranked], result)


if __name__ == "__main__":
    main(*sys.argv[1:])
