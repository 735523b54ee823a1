"""Scenarios that training must not see, known by their words whatever file, id or names they come under."""

import re
from collections.abc import Mapping, Sequence

from socialjax.data.cells import plain
from socialjax.data.episodes import Episode, Scenario
from socialjax.envs import rules
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import key_data

# The `benchmark_marks` of SOTOPIA's 90 scenarios, so that a copy is known without the benchmark's files.
SOTOPIA = frozenset(
    """
    00bfbcb9790c 051866f3ac81 06950c906eb9 07bb1ec62481 07f3f51ff813 0a6d04d51496 0a75e46348c6 0ca347d63869 12ee84c31db1
    14298d3eaae5 16dabe5a3754 175329e6e316 18154512d459 186a0bba1ba2 196293de605e 1a06f5863d06 1a36f08a8dd7 1a860ca14eb9
    1ad2e76d4197 1b6a4552a02a 1be7e71f018f 20245250183b 211b8aaa9aa4 2248772cf3c3 22a15be9b239 235c09711aa1 2722cb1a4ecf
    28a1c473b2a3 2a3e06c86b07 2afde7a8dbd1 2b08a24f04b2 2b313e02f21b 2b9a6aedbbd6 2beeddb49e22 2ef39a836ed4 2f674efe9509
    2ff2804a1d2d 31adf91fc17f 31e583fb642b 3420fd82fb57 342e85f555ff 39f6c97acdd2 3a1999a9b660 3a1c50b07215 3c2f6a59ccd2
    3e3feefc604a 404c5e9854e5 415129568c61 43a3e86cf110 441e1e29c041 46c3f45d0ee8 488f9c11d711 497e416ad2af 49b086d2fc16
    4b87812fb045 4c759d8e6014 4ca64c9e7c5c 4dd4a60ca023 4df7dbce8fa1 4fc7f1bcbb6d 51704d10db93 5737dec7d7e4 591e2ac295af
    5ab68c2d2154 65c05f35b86a 65e3bb665038 66e5965c7e05 675c7a73dd0a 68688bc8ea72 68d90f696446 6c93789ee9f3 6e08df43df87
    6e2cce7b69b2 6e43703a98fd 6f05812c8a99 6f987f888467 6fc6b04889a7 72ca51744776 743820bf2e03 77309184e628 777d2c262ce6
    7885171099a5 7a383013087a 7af5ae8a0478 7b46c415b313 7ef3442198c3 7f0d04cdf2dd 7f755b0b4175 7f82d9db35cc 809c86fb59c8
    82ba4df38248 832e6bef1249 842bde1b5d3b 8523a7166884 868b133e1f81 86eecf3adb9e 887b4c66da66 89614debb3c4 8a306fb6b674
    8b7da5bfb0f0 8c199ff2403f 8cfc4bafefe8 8fb540edb4d2 91d821750e64 91fb391f6173 9a07be5ad988 9f5d4a100da8 9f88bbfcf014
    9fb1da308cf7 a107d20cb26c a370196b1995 a4c5eadf476e a57c75ddd132 a677236218af a72e5d308614 aa6f7829e576 ad626a0659f6
    adbfd064f02c aed9a56280ee aefe1e27b84c afd941b7e4fd afdd1063b6fb b02470a8e114 b059d40f61d0 b09b715b6d5c b43124fe0856
    b719363326f9 b71af3d4226a b7e445f031e7 b83c65698e4e b92b4b221dab ba6b9ff5ac5a be6b6a4f2fe2 bfb382ebfc91 c0c96f108e56
    c1eca3a21b38 c2c03de67279 c39c382d4c0a c451fa03dfa3 c4e2772dfb83 c5dc5e017c72 c6ac14a797bf c6c5aa0407f7 c8d9a8e7f7a6
    cc470078b867 ccbf04d23a58 ceaa83ef4e86 cf4d704cebcd d10af1b18965 d194b0d65892 d2aade105ba3 d2f4b54ef3f0 d2f989542c3c
    d3f0729df2e7 d591c66be514 d7423b6546d2 d9d293179113 da8e40e7bc8c dab4de5d1e34 dbc4fe69d103 de29e1ca5e57 de6204dc9b4c
    defd2d558589 df4cea1097d2 e2619ff9db83 e6ba82a4f3a0 e7e0197c09df ecac1df0c5d6 ecbbd737f451 ef2359b94474 efad117c6eee
    f1dede1161a6 f384508777d0 f616ed42edc2 f6c520315455 f735ee2ce8f9 fce8fd193282 fd544cac28a5 fe4a6adaf5a7 ff35d48fdac1
    """.split()  # noqa: SIM905
)

_NAME_LIKE = re.compile(r"\b(?:[Aa]gent ?[12]|[A-Z]\w*)\b")


def check_trainable(episodes: Sequence[Episode], source: str) -> None:
    if found := [
        episode
        for episode in episodes
        if rules.judged_dimensions(episode.scenario) and benchmark_marks(episode.scenario) & SOTOPIA
    ]:
        raise UserError(
            f"{source} holds scenarios of the SOTOPIA benchmark ({_some(found, episodes)}), which is for evaluation "
            "only: training would spoil its scores. Remove them, or use sotopia-pi."
        )


def check_apart(train: Sequence[Episode], source: str, test: Sequence[Episode], test_source: str) -> None:
    tested = {mark for episode in test for mark in _marks(episode.scenario)}
    if found := [episode for episode in train if _marks(episode.scenario) & tested]:
        raise UserError(
            f"{source} holds scenarios of {test_source} ({_some(found, train)}). "
            "Remove them, or give data.eval scenarios held out of it."
        )


def benchmark_marks(scenario: Scenario) -> set[str]:
    """Digests of its cluster, and of its situation and goals without any word that could be a name."""
    situation, *goals = (
        plain(_NAME_LIKE.sub("", text))
        for text in (scenario.situation, *(character.goal for character in scenario.characters))
    )
    return {key_data(*parts).tobytes().hex()[:12] for parts in ([scenario.cluster], [situation, *sorted(goals)])}


def _marks(scenario: Scenario) -> set[str]:
    """A log spells its characters otherwise than the benchmark does, but keeps its scenario's cluster."""
    names = {word for character in scenario.characters for word in re.findall(r"[^\W\d]+", character.name.casefold())}

    def words(*texts: str) -> list[str]:
        return [word for word in re.findall(r"\w+", " ".join(texts).casefold()) if word not in names]

    people = [(words(c.goal, c.secret, c.profile, c.personality), _numbers(c.values)) for c in scenario.characters]
    content = repr((words(scenario.situation), sorted(people), _numbers(scenario.items)))
    # Chat logs without a situation all look alike, and have their words in their cluster.
    return {scenario.cluster, content if scenario.situation or not scenario.cluster else ""} - {""}


def _numbers(table: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted((name.casefold(), float(number)) for name, number in table.items())


def _some(found: Sequence[Episode], episodes: Sequence[Episode]) -> str:
    return f"{len(found)} of its {len(episodes)} records, such as {found[0].id[:80]!r}"
