"""From the `members` setting to members, each after those that it needs."""

from collections.abc import Sequence
from pkgutil import resolve_name

from streamer.errors import SettingsError
from streamer.models.fused import Fused
from streamer.models.lexical import Lexical
from streamer.models.linear import Tuned, Vanilla
from streamer.models.llda import LabeledLDA
from streamer.models.member import Member
from streamer.models.metalabeler import MetaLabeler
from streamer.models.neighbours import Neighbours
from streamer.settings import ModelSettings

BUILT_IN: dict[str, type[Member]] = {
    "vanilla": Vanilla,
    "tuned": Tuned,
    "metalabeler": MetaLabeler,
    "llda": LabeledLDA,
    "neighbours": Neighbours,
    "lexical": Lexical,
}


def build(settings: ModelSettings) -> dict[str, Member]:
    members: dict[str, Member] = {}

    def add(name: str) -> Member:
        if name not in members:
            if name == "fused":
                others = [other for other in settings.members if other != name] or BUILT_IN
                member: Member = Fused(settings, {other: add(other) for other in others})
            else:
                member = (BUILT_IN.get(name) or _imported(name))(settings)
            for need in member.needs:
                add(need)
            members[name] = member
        return members[name]

    for name in settings.members:
        add(name)
    # The others wait to hear whether labels were swapped.
    return dict(sorted(members.items(), key=lambda item: not item[1].finds_swaps))


def check(names: Sequence[str]) -> None:
    for name in names:
        if ":" in name:
            _imported(name)


def _imported(name: str) -> type[Member]:
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"member {name!r}: {error}; is its module on PYTHONPATH?") from None
    if not (isinstance(found, type) and issubclass(found, Member)):
        raise SettingsError(f"member {name!r} is not a subclass of streamer.SimpleMember")
    if missing := ", ".join(sorted(found.__abstractmethods__)):
        raise SettingsError(f"member {name!r} lacks {missing}")
    return found
