"""How figures are taken: engines take turns, so that a busy moment favours none, and the best run counts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from bench.engines import Anneal, Peer, Setting, Work
from bench.models import FORMATS, QWEN3, Model
from bench.process import say
from bench.results import Figure


@dataclass
class Entrant:
    engine: str
    setting: Setting | None  # None for anneal
    measure: Callable[[], float]
    runs: list[float] = field(default_factory=list)


def race(entrants: list[Entrant], rounds: int, best: Callable[[Iterable[float]], float] = max) -> dict[str, Entrant]:
    """Each engine's best entrant. All run once, and then each engine's best runs in the remaining rounds."""
    leaders: dict[str, Entrant] = {}
    for _ in range(rounds):
        for entrant in list(leaders.values()) or entrants:
            entrant.runs.append(entrant.measure())
            say(f"  {entrant.runs[-1]:9.4g}  {entrant.engine} {entrant.setting or ''}")
            leader = leaders.setdefault(entrant.engine, entrant)
            if best(entrant.runs + leader.runs) not in leader.runs:
                leaders[entrant.engine] = entrant
    return leaders


def figures(leaders: dict[str, Entrant], best: Callable[[Iterable[float]], float] = max) -> dict[str, Figure]:
    return {name: Figure(best(each.runs), str(each.setting or ""), each.runs) for name, each in leaders.items()}


def all_settings(model: Model, weights: str = "exact") -> list[Setting]:
    return [Setting(model.gguf(form), flash) for form in FORMATS[weights] for flash in (True, False)]


@dataclass
class Bench:
    """The engines of one run, and the speed races that it has held."""

    anneal: Anneal
    peers: list[Peer]
    quick: bool
    held: dict[tuple[Model, str, Work], dict[str, Entrant]] = field(default_factory=dict)

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def speeds(self, model: Model, weights: str, work: Work, known_format: bool = False) -> dict[str, Entrant]:
        """With `known_format`, a peer tries only the format in which it decodes fastest."""
        if (model, weights, work) not in self.held:
            entrants = [Entrant("anneal", None, partial(self.anneal.speed, model.folder, weights, work))]
            for peer in self.peers:
                for setting in all_settings(model, weights):
                    if not known_format or setting.file == self.decode_setting(peer, model).file:
                        entrants.append(Entrant(peer.name, setting, partial(peer.speed, setting, work)))
            rounds = 2 if known_format else 3 if model == QWEN3 else 5  # short runs are noisier, and cheap
            self.held[model, weights, work] = race(entrants, self.size(rounds, 1))
        return self.held[model, weights, work]

    def decode(self, model: Model, weights: str = "exact") -> dict[str, Entrant]:
        return self.speeds(model, weights, Work(generate=self.size(48, 4)))

    def decode_setting(self, peer: Peer, model: Model) -> Setting:
        setting = self.decode(model)[peer.name].setting
        assert setting
        return setting
