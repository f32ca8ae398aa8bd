"""The mirror, against a local server that misbehaves on request."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamer import formats
from streamer.errors import SettingsError
from streamer.formats.mesh import release_in
from streamer.formats.nlm import Serial
from streamer.services.mirror import FetchError, Mirror

FIRST, UPDATE = "/baseline/pubmed25n0001.xml.gz", "/updatefiles/pubmed25n0003.xml.gz"
MESH = gzip.compress(
    b"<DescriptorRecordSet><DescriptorRecord><DescriptorUI>D000001</DescriptorUI>"
    b"<DescriptorName><String>A</String></DescriptorName></DescriptorRecord></DescriptorRecordSet>"
)


@pytest.fixture
def server(nlm_server):
    for path in (UPDATE, "/baseline/pubmed25n0002.xml.gz", FIRST):
        nlm_server.publish(path)
    nlm_server.files["/updatefiles/pubmed25n0003_stats.html"] = b"x"
    return nlm_server


@pytest.fixture
def mirror(server, tmp_path):
    return Mirror(tmp_path, server.url, retries=3, pause=0, timeout=1)


def test_files_are_listed_in_order_and_a_new_baseline_supersedes_them(server, mirror):
    assert [file.serial.sequence for file in mirror.listing()] == [1, 2, 3]
    [update] = mirror.listing(after=Serial(2025, 2))
    old = mirror.download(update)
    server.publish("/baseline/pubmed26n0001.xml.gz")
    assert [file.serial for file in mirror.listing(after=update.serial)] == [(2026, 1)]
    assert len(mirror.listing()) == 1
    assert mirror.superseded(2026) == [old]


@pytest.mark.parametrize("target", [FIRST, FIRST + ".md5"])
@pytest.mark.parametrize(
    "faults", [[503, 429], ["hang up"], ["garble"], ["stall"], ["cut", "no ranges"], ["cut"] * 3]
)
def test_a_sound_copy_comes_despite_faults(server, mirror, target, faults):
    server.faults[target] += faults
    server.faults["/baseline/"] += [500, "cut", "garble"]
    assert mirror.download(mirror.listing()[0]).read_bytes() == server.files[FIRST]
    assert not server.faults[target]


def test_a_later_run_resumes_and_then_asks_for_nothing(server, mirror, tmp_path):
    file, size = mirror.listing()[0], len(server.files[FIRST])
    server.faults[FIRST] += ["cut", 500, 500, 500]
    with pytest.raises(FetchError, match=r"n0001.xml.gz: HTTP 500.*tried 4 times"):
        mirror.download(file)
    assert not mirror.path(file).exists()
    assert mirror.download(file).read_bytes() == server.files[FIRST]
    assert server.requests[-1] == (FIRST, f"bytes={size // 2}-")
    server.requests.clear()
    mirror.download(file)
    assert not server.requests


@pytest.mark.parametrize("leftover", [b"wrong", b"too long" * 1000])
def test_a_wrong_partial_file_is_dropped(server, mirror, leftover):
    file = mirror.listing()[0]
    mirror.path(file).parent.mkdir()
    mirror.path(file).with_name(f".{file.name}.part").write_bytes(leftover)
    assert mirror.download(file).read_bytes() == server.files[FIRST]


def test_a_changed_copy_is_replaced(server, mirror):
    file = mirror.listing()[0]
    path = mirror.download(file)
    path.write_bytes(b"edited")
    os.utime(path, (2**32, 2**32))
    assert mirror.download(file).read_bytes() == server.files[FIRST]
    server.publish(FIRST, b"reissued")
    assert mirror.download(file, verify=True).read_bytes() == b"reissued"


def test_processes_may_share_a_folder(server, mirror):
    file = mirror.listing()[0]
    with ThreadPoolExecutor(4) as pool:
        copies = {path.read_bytes() for path in pool.map(mirror.download, [file] * 4)}
    assert copies == {server.files[FIRST]}
    assert server.requests.count((FIRST, None)) == 1


def test_mesh_is_verified_by_reading_it(server, mirror):
    server.files |= {"/mesh/desc2024.gz": b"old", "/mesh/desc2025.gz": MESH}
    server.faults["/mesh/desc2025.gz"] += ["garble"]
    assert mirror.download_mesh().read_bytes() == MESH


@pytest.mark.parametrize("url", ["", "file:///tmp", "localhost/pubmed", "http://", "http://[x"])
def test_only_web_addresses_are_taken(tmp_path, url):
    with pytest.raises(SettingsError):
        Mirror(tmp_path, url)


def test_fetch_mirrors_real_files(streamer, server, nlm, tmp_path):
    server.files = {"/mesh/desc2021.gz": MESH}
    paths = "/baseline/pubmed20n0014.xml.gz", "/updatefiles/pubmed21n1298.xml.gz"
    for path in paths:
        server.publish(path, (nlm / path.split("/")[-1]).read_bytes())
    server.faults[paths[1]] += ["cut"]
    done = streamer("fetch", tmp_path, "--url", server.url)
    assert "2 verified just now" in done.stdout
    assert [source.digest() for source in formats.sources([tmp_path])] == [
        formats.Source(nlm / path.split("/")[-1]).digest() for path in paths
    ]
    assert release_in(tmp_path).read_bytes() == MESH
    assert "0 verified just now" in streamer("fetch", tmp_path, "--url", server.url).stdout


def test_fetch_takes_a_server_from_the_settings_file(streamer, server, tmp_path):
    server.files["/elsewhere/desc2025.gz"] = MESH
    (tmp_path / "streamer.toml").write_text(f'mesh_url = "{server.url}/elsewhere"')
    streamer("fetch", "pubmed", "--url", server.url, cwd=tmp_path)
    assert release_in(tmp_path / "pubmed").read_bytes() == MESH


def test_fetch_stops_at_a_bad_file_and_leaves_no_gap(streamer, server, tmp_path):
    server.files["/baseline/pubmed25n0002.xml.gz"] = b"rotten"
    done = streamer("fetch", tmp_path, "--url", server.url, "--retries", "0", fails=True)
    assert "pubmed25n0002.xml.gz: it does not match its .md5" in done.stderr
    assert [source.name for source in formats.sources([tmp_path])] == [f"{tmp_path}{FIRST}"]
    done = streamer("fetch", tmp_path, "--url", server.url, "--after", "pubmed25n0002.xml.gz")
    assert (tmp_path / UPDATE[1:]).exists()
    assert "no MeSH file" in done.stderr
