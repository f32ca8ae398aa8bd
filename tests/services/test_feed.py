"""The feed, on records from NLM's real files and a local server that misbehaves."""

import gzip
import json
import re

from kafka import KafkaAdminClient
from services_rig import until


def records(path, size):
    with gzip.open(path) as file:
        return re.findall(rb"<PubmedArticle>.*?</PubmedArticle>", file.read(size), re.S)


def archive(articles):
    return gzip.compress(b"<PubmedArticleSet>%s</PubmedArticleSet>" % b"\n".join(articles), 1)


def pmid(article):
    return re.search(rb"<PMID[^>]*>(\d+)", article)[1].decode()


def reindexed(article):
    return re.sub(rb"<MeshHeading>.*?</MeshHeading>", b"", article, count=1, flags=re.S)


def test_the_feed_goes_on_from_a_replay_and_a_new_baseline_floods_nothing(
    deploy, nlm, nlm_server, mesh_file, tmp_path
):
    site, server = deploy(kafka_partitions=1), nlm_server
    old = records(nlm / "pubmed20n0014.xml.gz", 9_000_000)[:1_300]
    recent = [a for a in records(nlm / "pubmed21n1298.xml.gz", 900_000) if b"<MeshH" not in a][:10]
    assert (len(old), len(recent)) == (1_300, 10)

    def sent():
        return [json.loads(record.value)["pmid"] for record in site.read(site.broker.citations)]

    def follow():
        return site.serve("feed", tmp_path / "pubmed", "--url", server.url, "--interval=0.2")

    server.publish("/baseline/pubmed25n0001.xml.gz", archive(old[:200]))
    server.files["/updatefiles/README.txt"] = b"None yet"
    site.run("fetch", tmp_path / "pubmed", "--url", server.url)
    site.run("replay", tmp_path / "pubmed")

    update = [*old[200:1_290], *recent[:5]]
    server.publish("/updatefiles/pubmed25n0002.xml.gz", archive(update))
    server.faults["/updatefiles/pubmed25n0002.xml.gz"] += ["cut"]
    feed, learner = follow(), site.serve("learner")
    feed.says("up to date")
    assert sent() == list(map(pmid, update))
    site.wait_for_learner()
    learner.stop()
    feed.kill()
    with KafkaAdminClient(bootstrap_servers=site.values["kafka_brokers"]) as admin:
        until(lambda: "OK" in str(admin.delete_groups([site.broker.named("feed")])))  # It expired.

    # While no learner runs, one citation changes. The new baseline then changes it back.
    server.publish("/updatefiles/pubmed25n0003.xml.gz", archive([reindexed(old[0])]))
    feed = follow()
    feed.says("up to date")
    feed.kill()
    feed = follow()
    server.files["/mesh/desc2026.xml"] = mesh_file("desc.xml", D006801="Humans").read_bytes()
    everything = [old[0], reindexed(old[1]), *old[2:], *recent]
    server.publish("/baseline/pubmed26n0001.xml.gz", archive(everything))
    assert feed.says("finished a file")["records"] == 1_310
    news = [old[0], old[0], old[1], *old[1_290:], *recent[5:]]
    assert sent() == list(map(pmid, update + news))
    feed.stop()
    site.serve("learner").says("loaded a MeSH release")
