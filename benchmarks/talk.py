"""The two tables of Papanikolaou et al. (2014), and their two controls: `talk.py DATA`."""

import sys

from streams import FOUR, TEST_SIZE, score, streams, table, trained

THREE = "metalabeler,tuned,llda"
SYSTEMS = {
    "MetaLabeler + tuned": {"members": "metalabeler,tuned"},
    "MetaLabeler + LLDA": {"members": "metalabeler,llda"},
    "MetaLabeler + both": {"members": THREE},
    "both, with no significance test": {"members": THREE, "mule_test": "none"},
    "both, by each label's own F": {"members": THREE, "mule_criterion": "label_f"},
    "both, by own F and with no test": {
        "members": THREE,
        "mule_criterion": "label_f",
        "mule_test": "none",
    },
}


def column(citations, data):
    train, test = citations[:-TEST_SIZE], citations[-TEST_SIZE:]
    model = trained(train, data, members=FOUR)
    scores = {member: score(model, test, member) for member in (*FOUR.split(","), "mule")}
    for system, settings in SYSTEMS.items():
        plain = {"mule_baseline": "metalabeler", "mule_test": "mcnemar"}
        scores[system] = score(trained(train, data, **plain | settings), test)
    return scores


def main(data):
    columns = {name: column(citations, data) for name, citations in streams(data)}
    rows = [
        (system, *(f"{c[system]:.4f}" for c in columns.values())) for system in columns["baseline"]
    ]
    table(["micro-F", *columns], rows)


if __name__ == "__main__":
    main(sys.argv[1])
