import pytest

from streamer.formats import Source


@pytest.fixture
def load(tmp_path):
    """Saves text or bytes under a name that says nothing of the format, and reads it."""

    def load(content, **options):
        path = tmp_path / "input.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Source(path, **options)

    return load
