"""Decode speed on real prompts, where drafting from the context matters.

A small model can fall into a loop, which any drafter predicts perfectly. A prompt on which any engine loops is left out
of the main row and gets a row of its own.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

from bench.engines import Peer, Reply, Setting
from bench.models import Model
from bench.process import WORK, say
from bench.prompts import Prompt, chat_prompts, editing_prompts
from bench.race import Bench
from bench.results import Figure, Row

UNIT = "tokens/s"
Replier = Callable[[str, int], Reply]
Replies = dict[str, dict[str, Reply]]  # by engine, then by prompt


def loops(text: str) -> bool:
    words = text.split()
    phrases = Counter(tuple(words[i : i + 8]) for i in range(len(words) - 7))
    return max(phrases.values(), default=0) >= 3


def speed(replies: list[Reply]) -> float:
    return sum(reply.tokens for reply in replies) / sum(reply.seconds for reply in replies)


def collect(name: str, repliers: dict[str, Replier], prompts: list[Prompt], limit: int, rounds: int) -> Replies:
    """Each engine's fastest reply to each prompt; also saved as NAME-replies.json, to be read."""
    fastest: Replies = {engine: {} for engine in repliers}
    for prompt in prompts:
        tries = [{engine: ask(prompt.text, limit) for engine, ask in repliers.items()} for _ in range(rounds)]
        for engine, replies in fastest.items():
            replies[prompt.name] = max((each[engine] for each in tries), key=lambda reply: speed([reply]))
        say(f"  {prompt.name}: " + ", ".join(f"{e} {speed([r[prompt.name]]):.0f}" for e, r in fastest.items()))
    (WORK / f"{name}-replies.json").write_text(json.dumps(fastest, indent=1, default=asdict))
    return fastest


def by_looping(replies: Replies, is_loop: Callable[[Reply], bool]) -> tuple[list[str], list[str]]:
    names = list(replies["anneal"])
    looping = [name for name in names if any(is_loop(each[name]) for each in replies.values())]
    return [name for name in names if name not in looping], looping


def figure(replies: dict[str, Reply], names: list[str], setting: Setting | None = None) -> Figure:
    chosen = [replies[name] for name in names]
    return Figure(speed(chosen), str(setting or ""), [speed([reply]) for reply in chosen])


def best_drafter(bench: Bench, peer: Peer, model: Model, prompts: list[Prompt], limit: int) -> Setting:
    """Verifying a draft is a small batch, so the format that is best for one token may not be best here."""
    plain = bench.decode_setting(peer, model)
    choices = [Setting(model.gguf(form), plain.flash, draft) for form in ("bf16", "f16") for draft in peer.drafters]
    return max(choices, key=lambda setting: speed([peer.reply(setting, prompt.text, limit) for prompt in prompts]))


def editing(bench: Bench, model: Model) -> Iterator[Row]:
    prompts, limit = editing_prompts()[:: bench.size(1, 100)], 256
    plain = {peer.name: bench.decode_setting(peer, model) for peer in bench.peers}
    drafted = {peer.name: best_drafter(bench, peer, model, prompts[::6], limit) for peer in bench.peers}
    repliers: dict[str, Replier] = {"anneal": partial(bench.anneal.reply, model.folder, draft=True)}
    for peer in bench.peers:
        repliers[peer.name] = partial(peer.reply, plain[peer.name])
        repliers[f"{peer.name} drafting"] = partial(peer.reply, drafted[peer.name])
    # One round: the engines already take turns a dozen times, and a second would add minutes.
    replies = collect("editing", repliers, prompts, limit, rounds=1)
    # No edit needs half of the budget, so a reply that uses it up has run away.
    sound, looping = by_looping(replies, lambda reply: loops(reply.text) or reply.tokens >= limit - 2)

    def row(work: str, names: list[str], target: float | None, note: str, drafting: bool = False) -> Row:
        found = {"anneal": figure(replies["anneal"], names)}
        for name, setting in (drafted if drafting else plain).items():
            found[name] = figure(replies[f"{name} drafting" if drafting else name], names, setting)
        return Row(work, model.name, UNIT, found, target, note)

    if sound:
        done = [p for p in prompts if p.name in sound and p.is_done_by(replies["anneal"][p.name].text)]
        yield row("editing", sound, 3, f"{len(sound)} prompts, {len(done)} with the edit asked for")
        yield row("editing, peers drafting too", sound, None, "", drafting=True)
    if looping:
        yield row("editing, replies that loop", looping, None, ", ".join(looping))


def chat(bench: Bench, model: Model) -> Iterator[Row]:
    repliers: dict[str, Replier] = {
        "anneal": partial(bench.anneal.reply, model.folder, draft=True),
        "drafting off": partial(bench.anneal.reply, model.folder, draft=False),
    }
    replies = collect("chat", repliers, chat_prompts()[:: bench.size(1, 100)], bench.size(96, 16), bench.size(3, 1))
    sound, looping = by_looping(replies, lambda reply: loops(reply.text))
    for work, names, target in (("free chat", sound, 0.98), ("free chat, replies that loop", looping, None)):
        if names:
            row = Row(work, model.name, UNIT, {engine: figure(replies[engine], names) for engine in replies}, target)
            on, off = (each.runs for each in row.figures.values())
            worst = min(a / b for a, b in zip(on, off, strict=True))
            yield replace(row, note=f"{len(names)} prompts, the worst at {worst:.2f}x")
