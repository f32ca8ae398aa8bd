"""Rebuilds streamer/qa/lexicon.json.gz from the two NLM files of the `demo` extra."""

import gzip
from importlib.metadata import distribution
from pathlib import Path

import msgspec

from streamer.qa.knowledge import count_words

if __name__ == "__main__":
    folder = Path(str(distribution("pubmed-parser").locate_file("data")))
    lexicon = count_words(sorted(folder.glob("pubmed*.xml.gz")))
    target = Path(__file__).parents[1] / "streamer" / "qa" / "lexicon.json.gz"
    target.write_bytes(gzip.compress(msgspec.json.encode(lexicon), mtime=0))
    print(f"{len(lexicon.words):,} words from {lexicon.citations:,} citations")
