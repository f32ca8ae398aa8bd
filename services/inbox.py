"""MeSH releases on their way to whichever process holds the lease.

A release is too large for a Kafka message, so it waits as a file in the state's shared folder.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep
from uuid import uuid4

import msgspec

from streamer.engine import Engine
from streamer.errors import InputError
from streamer.mesh.descriptor import Descriptor
from streamer.mesh.vocabulary import Changes
from streamer.settings import Settings
from streamer.store.lease import Held
from streamer.store.state import NoFolder

log = logging.getLogger(__name__)


def load(settings: Settings, release: Sequence[Descriptor]) -> Changes | None:
    """Loads a release, through the learner if one runs. None if it was in force already."""
    if settings.state is None:
        raise NoFolder
    request = settings.state / "inbox" / f"{uuid4().hex}.release"
    reply, asked = request.with_suffix(".reply"), False
    try:
        while not reply.exists():
            with suppress(Held), Engine(settings) as engine:
                if not reply.exists():
                    with engine.transaction() as journal:
                        changes = engine.load_mesh(journal, release)
                    engine.checkpoint()
                    return changes
            if not asked:
                log.info("another process holds the state; waiting for it to load the release")
                submit(settings.state, request.stem, release)
                asked = True
            sleep(0.25)
        answer: Changes | str | None = msgspec.msgpack.decode(
            reply.read_bytes(), type=Changes | str | None
        )
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def submit(folder: Path, name: str, release: Sequence[Descriptor]) -> None:
    (folder / "inbox").mkdir(exist_ok=True)
    _write(folder / "inbox" / f"{name}.release", release)


def attend(engine: Engine) -> bool:
    """Loads the releases that wait. Says whether the model changed."""
    before = engine.position
    for request in sorted(engine.state.folder.glob("inbox/*.release")):
        answer: Changes | str | None
        try:
            release = msgspec.msgpack.decode(request.read_bytes(), type=list[Descriptor])
            with engine.transaction() as journal:
                answer = engine.load_mesh(journal, release)
            log.info("loaded a MeSH release" if answer else "that MeSH release is in force")
        except FileNotFoundError:
            continue  # Withdrawn.
        except (InputError, msgspec.DecodeError) as error:
            log.warning("refused a MeSH release: %s", answer := str(error))
        _write(request.with_suffix(".reply"), answer)
        request.unlink(missing_ok=True)
    return engine.position > before


def _write(path: Path, content: object) -> None:
    aside = path.with_name(f".{uuid4().hex}.part")
    aside.write_bytes(msgspec.msgpack.encode(content))
    aside.replace(path)
