"""Files, folders, archives and their faults; writing and rereading; fuzzing."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import tarfile
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from streamer import formats
from streamer.citation import Citation, Deletion, Heading, Prediction
from streamer.errors import InputError
from streamer.formats import BadRecord, bioasq, detect, jsonl, unpack
from streamer.formats.labels import read_labels
from streamer.formats.mesh import read_descriptors
from streamer.formats.unpack import Document

LAYOUTS = {
    "xml": (
        '<?xml version="1.0" encoding="utf-8"?><!DOCTYPE x>\n<PubmedArticleSet>\n',
        '<PubmedArticle><MedlineCitation><PMID Version="1">#</PMID><!-- c -->\n'
        "<ArticleTitle>Té <i>#</i></ArticleTitle><AuthorList><Author/></AuthorList>"
        '<DescriptorName UI="D006801">Humans</DescriptorName></MedlineCitation></PubmedArticle>\n',
        "</PubmedArticleSet>",
    ),
    "medline": ("", "PMID- #\nOWN - NLM\nTI  - Té\n      #\nMH  - Humans\nSO  - J.\n\n", ""),
    "jsonl": ("", '{"pmid":"#","title":"Té #","year":2001,"meshMajor":["Humans"]}\n', ""),
    "bioasq": ('{"articles":[\n', '{"pmid":#,"title":"Té #","x":{"y":"\\"}"}},\n', "]}"),
    "csv": ("pmid,title,mesh,year\n", '#,"Té\n#",Humans,2001\n', ""),
}


def sample(kind, count=3):
    head, record, tail = LAYOUTS[kind]
    return (head + "".join(record.replace("#", str(n + 1)) for n in range(count)) + tail).encode()


def titles(count):
    return [f"Té {n + 1}" for n in range(count)]


def zipped(content, name="all.json"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._all.json", b"\0")
        archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    buffer, entry = io.BytesIO(), tarfile.TarInfo("./all.json")
    entry.size = len(content)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped, tarred]


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_packed_files_are_known_by_their_content(load, kind, pack):
    content = pack(sample(kind, 2000))
    source = load(content)
    assert (source.size, source.consumed) == (len(content), 0)
    assert source.digest() == xxhash.xxh3_128_hexdigest(content)
    assert [citation.title for citation in source] == titles(2000)
    assert source.consumed == source.size


@pytest.mark.parametrize("pack", PACKERS[:3])
def test_joined_streams_are_one_file_and_a_flipped_bit_is_found(load, pack):
    content = pack(sample("jsonl", 9000))
    assert [c.title for c in load(content + content + bytes(8))] == titles(9000) * 2
    with pytest.raises(InputError, match="damaged"):
        list(load(content[:-6] + bytes([content[-6] ^ 1]) + content[-5:]))


@pytest.mark.parametrize("size", [1, 7, 100])
@pytest.mark.parametrize("kind", LAYOUTS)
def test_block_boundaries_change_nothing(kind, size):
    content = sample(kind, 200).replace(b"\n", b"\r\n")
    blocks = (content[start : start + size] for start in range(0, len(content), size))
    assert [citation.title for citation in detect.read(Document("x", blocks))] == titles(200)


@pytest.mark.parametrize("size", [1, 3, 7, 100])
def test_block_boundaries_in_gzip_change_nothing(monkeypatch, load, size):
    monkeypatch.setattr(unpack, "BLOCK", size)
    monkeypatch.setattr(unpack, "HEAD", 2)
    named = io.BytesIO()
    with gzip.GzipFile("a name.jsonl", "wb", fileobj=named) as file:
        file.write(sample("jsonl", 50))
    assert [citation.title for citation in load(named.getvalue() * 3)] == titles(50) * 3


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_truncated_file_gives_its_whole_records_and_then_an_error(load, kind):
    content = sample(kind)
    items = iter(load(content[: content.rindex("é".encode()) - 1]))
    assert [next(items).title, next(items).title] == titles(2)
    with pytest.raises(InputError, match=r"input.dat: line \d+: the file is truncated"):
        next(items)


@pytest.mark.parametrize("count", [20, 20_000])
@pytest.mark.parametrize("pack", PACKERS)
def test_a_truncated_archive_is_refused(load, pack, count):
    content, seen = pack(sample("jsonl", count)), []
    with pytest.raises(InputError, match=r"input.dat.*damaged or truncated"):
        for citation in load(content[: len(content) * 9 // 10]):
            seen.append(citation.title)
    assert seen == titles(len(seen))
    if pack is gzip.compress:
        assert len(seen) > count / 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b" \n" * 5000, "empty"),
        (gzip.compress(b""), "empty"),
        (b"<PubmedArticleSet/>", "no usable citation"),
        (b'{"articles": []}', "no usable citation"),
        (b"pmid,title,journal\n1,,Gut\n", "no usable citation"),
        (b'{"name": 1}\n', r"no usable citation.*line 1: no PMID"),
        (b"<html><body>", "line 1: found '<html>'"),
        (b"Dear reader,\n", "line 1: unknown format"),
        (b"123\n456\n", "list of PMIDs"),
        (b"TY  - JOUR\nER  - \n", "RIS"),
        (b"pmid,title,Title\n1,a,b\n", "two columns"),
        (zipped(b"", "[Content_Types].xml"), "save it as CSV"),
        (b'{"articles":[' + b'{"a":' * 1000, "nested"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_whole_file_faults(load, content, cause):
    with pytest.raises(InputError, match=f"input.dat: .*{cause}"):
        list(load(content))


@pytest.mark.parametrize("kind", LAYOUTS)
def test_an_endless_record_is_refused_without_reading_on(kind):
    start = sample(kind, 1).partition("é".encode())[0]
    blocks = iter([start, *[b"x" * 2**20] * 1000])
    with pytest.raises(InputError, match="over the limit"):
        list(detect.read(Document("x", blocks)))
    assert len(list(blocks)) > 950


@pytest.mark.parametrize("kind", LAYOUTS)
def test_memory_does_not_follow_the_size_of_the_file(load, kind):
    source = load(sample(kind, 3000).replace("é".encode(), b"e" * 5000))
    tracemalloc.start()
    count = sum(1 for _ in source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000
    assert peak < source.size / 4


def test_a_folder_is_read_in_nlm_order(tmp_path):
    wanted = [
        "z/medline17n0002.xml.gz",
        "baseline/pubmed24n0001.xml.gz",
        "updatefiles/pubmed24n1220.xml.gz",
        "baseline/pubmed25n0001.xml.gz",
        "part2.jsonl",
        "part10.jsonl",
    ]
    companions = ["a.xml.gz.md5", "a_stats.html", "README.txt", "mesh/desc2024.gz", ".x/y", ".z"]
    for name in wanted + companions:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "z" / "loop").symlink_to(tmp_path)
    assert [source.name for source in formats.sources([tmp_path])] == [
        str(tmp_path / name) for name in wanted
    ]
    with pytest.raises(InputError, match="no citation files"):
        formats.sources([tmp_path / "mesh"])
    with pytest.raises(InputError, match="absent: no such file"):
        formats.read(tmp_path, tmp_path / "absent")


def test_a_pipe_has_no_size_or_digest():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(sample("xml")))
    os.close(writing)
    [source] = formats.sources([f"/dev/fd/{reading}"])
    assert (source.size, source.digest()) == (None, None)
    assert [citation.title for citation in source] == titles(3)
    os.close(reading)


words = st.text(min_size=1).map(str.strip).filter(bool)
pmids = st.integers(1, 10**9).map(str)
ids = st.integers(0, 999_999).map("D{:06}".format)
events = st.builds(Deletion, pmids) | st.builds(
    Citation,
    pmid=pmids,
    title=words,
    abstract=words | st.just(""),
    journal=words | st.just(""),
    year=st.none() | st.integers(1700, 2100),
    date_completed=st.none() | st.dates().map(str),
    indexing_method=st.none() | words,
    mesh_names=st.lists(words).map(tuple),
    mesh_ids=st.lists(ids).map(tuple),
    version=st.integers(1, 9),
    test_set=st.none() | words,
)
headings = st.builds(Heading, ids, words, st.floats(0, 1), words)
predictions = st.builds(
    Prediction,
    pmids,
    st.integers(0, 10**9),
    st.lists(headings, min_size=1, unique_by=lambda h: h.id),
)


@given(st.lists(events, min_size=1))
def test_events_survive_json_lines(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "events"
    path.write_bytes(b"\n".join(map(jsonl.encode, written)))
    assert list(formats.read(path)) == written
    assert [jsonl.decode_event(jsonl.encode(event)) for event in written] == written


@given(st.lists(predictions, min_size=1, unique_by=lambda prediction: prediction.pmid))
def test_predictions_survive_json_lines_and_submissions(tmp_path_factory, written):
    assert [jsonl.decode_prediction(jsonl.encode(one)) for one in written] == written
    path = tmp_path_factory.getbasetemp() / "predictions"
    for content in (b"\n".join(map(jsonl.encode, written)), bioasq.submission(written)):
        path.write_bytes(content)
        assert [(c.pmid, list(c.mesh_ids)) for c in read_labels(path)] == [
            (one.pmid, [label.id for label in one.labels]) for one in written
        ]


def test_a_submission_has_valid_ids_and_no_empty_document():
    known, unknown = Heading("D006801", "Humans", 1, "m"), Heading("Cats", "Cats", 1, "m")
    written = bioasq.submission([Prediction("5", 0, [unknown, known, known])])
    assert json.loads(written) == {"documents": [{"pmid": 5, "labels": ["D006801"]}]}
    for labels, cause in ([unknown], "only by name"), ([], "no predicted heading"):
        with pytest.raises(InputError, match=f"PMID 5 .*{cause}"):
            bioasq.submission([Prediction("5", 0, labels)])


@pytest.mark.parametrize("message", [b"", b"[]", b'{"pmid":1}', b'{"pmid":1,"title":"\xff"}'])
def test_a_bad_message_is_an_input_error(message):
    for decode in (jsonl.decode_event, jsonl.decode_prediction):
        with pytest.raises(InputError):
            decode(message)


def mutate(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 4)):
        at, other = chance.randrange(len(content) + 1), chance.randrange(len(content) + 1)
        noise = chance.choices(b'<>/!?"\\{}[],;:&-\n\r\t \x000\xff\xef', k=chance.randint(1, 2))
        content[at : at + chance.choice([0, 1, 1, 20])] = chance.choice(
            [b"", bytes(noise), chance.randbytes(1), content[other : other + 30]]
        )
    return bytes(content)


MESH = b"""<DescriptorRecordSet><DescriptorRecord><DescriptorUI>D1</DescriptorUI><DescriptorName>
<String>A</String></DescriptorName><TreeNumberList><TreeNumber>A1</TreeNumber></TreeNumberList>
</DescriptorRecord></DescriptorRecordSet>"""
SEEDS = {kind: sample(kind) for kind in LAYOUTS} | {
    "mesh": MESH,
    "utf-16": sample("csv").decode().encode("utf-16"),
    "gzip": gzip.compress(sample("jsonl"), mtime=0),
    "bz2": bz2.compress(sample("jsonl")),
    "xz": lzma.compress(sample("jsonl")),
    "zip": zipped(sample("jsonl")),
    "tar": gzip.decompress(tarred(sample("jsonl")))[:1024],
}


@pytest.mark.parametrize("kind", SEEDS)
def test_damage_gives_records_or_an_input_error(load, kind):
    chance = random.Random(0)
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", "300"))):
        source = load(mutate(SEEDS[kind], chance))
        with suppress(InputError):
            for item in source:
                assert isinstance(item, BadRecord) or jsonl.decode_event(jsonl.encode(item)) == item
        with suppress(InputError):
            read_descriptors(source.name) if kind == "mesh" else list(read_labels(source.name, str))
