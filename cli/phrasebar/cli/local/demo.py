"""`phrasebar demo`: the whole loop, with real processes, cleaning up after itself."""

import contextlib
import hashlib
import itertools
import json
import secrets
import select
import signal
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console

from phrasebar.advisers.neural.preparing import prepare
from phrasebar.atomic import replacing
from phrasebar.cache import cache_folder
from phrasebar.cli import options as shared
from phrasebar.cli.local.processes import PHRASEBAR, embedded_redis, local_server
from phrasebar.cli.local.web_keyboard import run_keyboard
from phrasebar.client import Client
from phrasebar.errors import PhrasebarError
from phrasebar.ngram.build import build_model
from phrasebar.ngram.model import FORMAT
from phrasebar.ngram.starter import starter_blocklist, starter_lines
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import update_registry
from phrasebar.text.corpus import Corpus
from phrasebar.trainer.simulation.population import Population

BARS = 3000
_HELD_OUT_EVERY, _MOST_HELD_OUT = 20, 5000
_OFFER_SECONDS = 15
_CONVERSATIONS = (
    ("What would you like to drink?", "Just a cup of "),
    ("Why were you late this morning?", "Sorry, I missed the "),
)

console = Console(highlight=False, markup=False, soft_wrap=True)


def run_demo(
    corpus: Path | None, column: str | None, encoding: str, keyboard_only: bool, network: str | None
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children are stopped
    _heading("The model")
    model, held_out = _prepare_model(corpus, column, encoding)
    if network:
        _heading("The network")
        console.print(str(prepare(network)))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="phrasebar-demo-")))
        (folder / "key").write_text(secrets.token_hex(32))
        _heading("Redis and the server")
        with console.status("starting; the first time, kernels are compiled"):
            redis = stack.enter_context(embedded_redis(folder / "redis")).address
            # The simulated writers have no secrets; a person at the keyboard gets the default.
            share = () if keyboard_only else ("--log-share", "1")
            key = ("--key-file", str(folder / "key"))
            log = folder / "server.log"
            server = stack.enter_context(local_server(model, redis, log, *key, *share))
        console.print(
            f"{redis}, gRPC on {server.address}, metrics on http://{server.metrics}/metrics"
        )
        stack.enter_context(shared.client_settings(None, False, None, None))

        address = server.address
        if network:
            # A server of its own: the simulated writers would outrun the network by far.
            with console.status("loading the network"):
                advised = local_server(
                    model, redis, folder / "neural.log", *key, "--neural", network
                )
                address = stack.enter_context(advised).address
            _show_advice(server.address, address)

        learned = {} if keyboard_only else _learn(model, held_out, redis, server.address, folder)
        if keyboard_only or _wants_keyboard():
            on_ready = webbrowser.open if sys.stdout.isatty() else lambda _: None
            run_keyboard(address, 0, redis, learned, on_ready)
    console.print("\nStopped the server and Redis, and removed their data.")


def _show_advice(plain: str, advised: str) -> None:
    for heading, address in (("Without the network", plain), ("With it", advised)):
        _heading(heading)
        with Client(address, deadline=10) as client:
            for reply_to, text in _CONVERSATIONS:
                console.print(f"> {reply_to}", style="dim")
                client.suggest(text, reply_to=reply_to)
                time.sleep(0.3)  # as a person would, while the network reads the question
                _show_bars(client, [text], reply_to)


def _learn(model: Path, held_out: Path, redis: str, server: str, folder: Path) -> dict[str, Policy]:
    lines = list(Corpus([held_out]))
    longer = [words for words in map(str.split, lines) if len(words) > 3]
    openings = [" ".join(words[:3]) + " " for words in longer[:3]]
    writers = Population(shared.open_lexicon(model), lines, "long-words")
    with Client(server, deadline=10) as client:
        _heading("Suggestions out of the box")
        _show_bars(client, openings)

        _heading("The paper's policy, whose long phrases leave more to learn")
        update_registry(Store(redis), lambda state: state.publishing(REFERENCE, {"source": "demo"}))
        _await_policy(client, REFERENCE.version, [""])
        _show_bars(client, openings)

        _heading(f"{writers.size} simulated writers, who like long words, answer {BARS:,} bars")
        with console.status("typing"):
            before = writers.visit(server, BARS, deadline=10)
        console.print(f"They accept {before.words_per_bar:.2f} words per bar.")

        run = fitted = _train(model, redis, folder, "fitting, and judging on held-out writers")
        if run["decision"] == "canary":
            _await_policy(
                client, Policy(**fitted["candidate"]).version, map(str, itertools.count())
            )
            _heading(f"A canary takes {run['evidence']['canary_share']:.0%} of the writers")
            with console.status("typing"):
                writers.visit(server, BARS, deadline=10)
            run = _train(model, redis, folder, "comparing the canary with the rest")
        if run["decision"] not in ("published", "promoted"):
            return {}

        _await_policy(client, run["live"], [""])  # a caller with no id is in no canary
        _heading(f"The running server swapped {before.policy_version} for {run['live']}")
        _show_bars(client, openings)
    with console.status("typing"):
        after = writers.visit(server, BARS // 2, deadline=10)
    _heading(
        f"Words accepted per bar: {before.words_per_bar:.2f} before, "
        f"{after.words_per_bar:.2f} after ({after.words_per_bar / before.words_per_bar:.1f}x)"
    )
    return {"learned": Policy(**fitted["candidate"])}


def _train(model: Path, redis: str, folder: Path, activity: str) -> Any:
    _heading("The trainer")
    command = [*PHRASEBAR, "train", "--model", str(model), "--redis", redis, "--json"]
    command += ["--archive", str(folder / "archive"), "--settle", "0"]
    with console.status(activity):
        trained = subprocess.run(command, capture_output=True, text=True)
    if trained.returncode:
        raise PhrasebarError(f"the trainer failed: {trained.stderr.strip().splitlines()[-1:]}")
    run = json.loads(trained.stdout)
    console.print(f"{run['decision'].capitalize()}: {run['reason']}.")
    return run


def _await_policy(client: Client, version: str, writer_ids: Iterable[str]) -> None:
    for writer_id in itertools.islice(itertools.cycle(writer_ids), 600):
        if client.suggest("", writer_id=writer_id).policy_version == version:
            return
        time.sleep(0.05)
    raise PhrasebarError("the server did not swap in the new policy")


def _prepare_model(corpus: Path | None, column: str | None, encoding: str) -> tuple[Path, Path]:
    """Build the model unless it is cached. Some lines are kept from it, for the writers."""
    files = Corpus([corpus] if corpus else []).files()
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_mtime) for path in files]
    name = hashlib.sha256(repr((stamps, column, encoding, FORMAT)).encode()).hexdigest()[:12]
    model, held_out = cache_folder() / f"{name}.model", cache_folder() / f"{name}.held-out.txt"
    if not (model.exists() and held_out.exists()):
        console.print(f"Building it from {corpus or 'openly licensed chat'}; this happens once.")
        kept: list[str] = []
        if corpus:
            with shared.open_corpus([corpus], None, column, encoding) as lines:
                build_model(_hold_out(lines, kept), model)
        else:
            build_model(_hold_out(starter_lines(), kept), model, blocklist=starter_blocklist())
        with replacing(held_out) as draft:
            draft.write_text("\n".join(kept), "utf-8")
    console.print(str(model))
    return model, held_out


def _hold_out(lines: Iterable[str], kept: list[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        if number % _HELD_OUT_EVERY == 0 and len(kept) < _MOST_HELD_OUT:
            kept.append(line)
            if number:  # a corpus of one line must serve both purposes
                continue
        yield line


def _show_bars(client: Client, openings: list[str], reply_to: str = "") -> None:
    for text in openings:
        console.print(text + "…", style="dim")
        for suggestion in client.suggest(text, reply_to=reply_to).suggestions:
            phrase = "".join(suggestion.insertions).strip()
            console.print(f"    {phrase:58} ln p = {suggestion.log_propensity:6.2f}")


def _wants_keyboard() -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    _heading(f"Press Enter within {_OFFER_SECONDS} s to type with it in a browser.")
    return bool(select.select([sys.stdin], [], [], _OFFER_SECONDS)[0] and sys.stdin.readline())


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold")
