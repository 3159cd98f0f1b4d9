import gzip
import os
import subprocess
import sys

import pytest

from phrasebar.cli.local.processes import free_port
from phrasebar.cli.main import build_command
from phrasebar.store.registry_io import read_digest
from tests.corpus import GAPPY_ARPA, reviews
from tests.support import refusal, result, run, stored_events


def walk(command):
    yield command
    for child in getattr(command, "commands", {}).values():
        yield from walk(child)


def test_every_command_has_an_example_and_every_option_a_variable():
    for command in walk(build_command()):
        assert "Example: phrasebar" in command.help
        assert all(
            p.envvar.startswith("PHRASEBAR_") and p.help
            for p in command.params
            if p.opts[0][0] == "-"
        )


@pytest.mark.parametrize("module", ["phrasebar.cli.main", "phrasebar.client"])
def test_light_modules_import_nothing_heavy(module):
    code = (
        f"import sys, {module}; print(*sorted({{'numpy', 'numba', 'pyarrow'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


def test_a_model_from_standard_input_to_arpa_and_back(tmp_path, held_out):
    (tmp_path / "in").write_bytes(
        gzip.compress("\n".join(["Body", *reviews(200)]).encode("cp1252"))
    )
    with (tmp_path / "in").open("rb") as piped:
        options = ("--format", "csv", "--column", "body", "--encoding", "cp1252")
        built = result(
            "model",
            "build",
            "-",
            "-o",
            tmp_path / "m",
            *options,
            stdin=piped,
            env=os.environ | {"PHRASEBAR_ORDER": "3"},
        )
    assert built["order"] == 3
    assert result("model", "info", tmp_path / "m") == built
    assert run("model", "export", tmp_path / "m", "-o", tmp_path / "lm.arpa").returncode == 0
    assert (
        result("model", "import", tmp_path / "lm.arpa", "-o", tmp_path / "m2")["ngrams"]
        == built["ngrams"]
    )
    figures = result("model", "eval", tmp_path / "m", held_out, "--lines", 20)
    assert 1 < figures["perplexity"] < 20
    assert 0.3 < figures["top3_recall"] < 1
    assert 0.5 < figures["keystrokes_saved"] < figures["keystrokes_saved_with_gestures"] < 1

    (tmp_path / "words").write_text("Soup\n")
    assert (
        result("model", "blocklist", tmp_path / "m", "--set", tmp_path / "words")["offered_words"]
        == built["offered_words"] - 1
    )
    assert result("model", "blocklist", tmp_path / "m") == ["soup"]


def test_bad_files_give_one_line_and_harm_nothing(tmp_path, model, redis, store):
    (kept := tmp_path / "kept").write_text("the model before")
    files = {
        "empty": b"\n \n",
        "short": model.read_bytes()[:-100],
        "bad.arpa": b"\\data\\\nngram 1=1\n\\1-grams:\nx y\n",
        "nan": b'{"weights": {"lm": NaN}}',
        "unknown": b'{"weights": {"lm": 2, "hue": 1}}',
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert "no words" in refusal("model", "build", tmp_path / "empty", "-o", kept)
    assert "No such file" in refusal("model", "build", tmp_path / "absent", "-o", kept)
    assert "one of the inputs" in refusal("model", "build", kept, "-o", kept)
    assert "truncated" in refusal(
        "serve",
        "--model",
        tmp_path / "short",
        "--listen",
        "127.0.0.1:0",
        "--metrics",
        "127.0.0.1:0",
    )
    assert "line 4" in refusal("model", "import", tmp_path / "bad.arpa", "-o", kept)
    assert "finite" in refusal("policy", "publish", tmp_path / "nan", "--redis", redis.address)
    assert "'hue'" in refusal("policy", "publish", tmp_path / "unknown", "--redis", redis.address)
    assert "not Parquet" in refusal("evaluate", kept, "--model", model)
    assert (kept.read_text(), read_digest(store)) == ("the model before", None)


def test_busy_ports_and_absent_servers_give_one_line(model, server, redis, archive):
    nobody = f"127.0.0.1:{free_port()}"
    for workers in (1, 2):
        assert "already in use" in refusal(
            "serve", "--model", model, "--listen", server.address, "--workers", workers
        )
    assert "UNAVAILABLE" in refusal("suggest", "hi", "--server", nobody)
    training = ("train", "--model", model, "--archive", archive.path, "--redis")
    assert f"Redis at {nobody}" in refusal(*training, f"redis://{nobody}", code=75)
    with archive.lock("train"):
        assert "another train run" in refusal(*training, redis.address, code=75)


def test_suggest_and_bench(shared_client):
    bar = result("suggest", "The food was del", "--server", shared_client.address)
    assert {suggestion["words"][0] for suggestion in bar["suggestions"]} == {
        "delicious",
        "delicate",
    }
    for streams in (0, 5):
        load = result(
            "bench",
            "--server",
            shared_client.address,
            "--rate",
            200,
            "--seconds",
            1,
            "--streams",
            streams,
        )
        assert load["results"] == {"OK": load["sent"]}
        assert 0 < load["latency_ms"]["p50"] <= load["latency_ms"]["p99"]


def test_simulate_fit_evaluate_and_export(model, held_out, tmp_path):
    log, fitted = tmp_path / "log.parquet", tmp_path / "fitted.json"
    logged = result("simulate", held_out, "--model", model, "-o", log)
    same = result("evaluate", log, "--model", model)
    assert [row["tip"]["value"] for row in same["estimates"]] == pytest.approx(
        [logged["words_per_bar"]] * 8
    )
    assert not same["doubts"]
    assert (
        result("fit", log, "--model", model, "-o", fitted, "--objective", "paper")["weights"][
            "long_word"
        ]
        > 0
    )
    assert (
        result("simulate", held_out, "--model", model, "--policy", fitted)["words_per_bar"]
        > logged["words_per_bar"]
    )
    fitted.write_text('{"weights": {"lm": 0.2, "rarity": 30}}')
    assert (
        "cannot support an answer"
        in run("evaluate", log, "--model", model, "--policy", fitted).stdout
    )
    assert result("log", "export", log, "-o", tmp_path / "log.csv") == {"bars": 2000}


def test_a_log_of_the_default_is_fitted_and_evaluated_from_it(model, held_out, tmp_path):
    log, options = tmp_path / "log.parquet", ("--model", model)
    result("simulate", held_out, *options, "--policy", "default", "-o", log)
    assert result("evaluate", log, *options)["estimates"][0]["mean_weight"] == pytest.approx(1)
    fitted = result("fit", log, *options, "--objective", "paper", "-o", tmp_path / "fitted.json")
    assert (fitted["weights"]["long_word"] > 0, "stop_below" in fitted["timing"]) == (True, True)
    assert "stop_below" in refusal(
        "fit", log, *options, "--policy", "reference", "-o", tmp_path / "f"
    )


def test_a_seed_repeats_a_typists_log_and_its_fit(model, held_out, tmp_path):
    def once(log):
        options = ("--model", model, "--writer", "typist", "--seed", 5, "--bars", 600)
        tally = result("simulate", held_out, *options, "-o", log)
        return tally, result("fit", log, "--model", model, "-o", tmp_path / "fitted.json")

    (tally, fitted), again = once(tmp_path / "1.parquet"), once(tmp_path / "2.parquet")
    assert (tally, fitted) == again
    assert 0.1 < tally["keystrokes"] / tally["characters"] < 0.6


def test_simulate_goes_on_until_enough_bars_are_logged(model, held_out, start_server, store):
    options = ("simulate", held_out, "--model", model, "--bars", 200, "--server")
    address = start_server("--log-share", 0.05).address
    assert result(*options, address)["logged"] == len(stored_events(store)) == 200
    typed = result(*options, address, "--writer", "typist")
    assert typed["bars"] / 8 > typed["logged"] >= 200


def test_an_arpa_file_from_standard_input(tmp_path):
    assert result("model", "import", "-", "-o", tmp_path / "m", input=GAPPY_ARPA)["order"] == 3


def test_the_demo_ends_by_itself_and_cleans_up(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(reviews(2000)), "utf-8")
    (scratch := tmp_path / "scratch").mkdir()
    done = run(
        "demo",
        "--corpus",
        tmp_path / "corpus.txt",
        env=os.environ | {"TMPDIR": str(scratch), "XDG_CACHE_HOME": str(tmp_path)},
    )
    assert done.returncode == 0, done.stderr
    assert "swapped" in done.stdout
    assert "Words accepted per bar" in done.stdout
    assert not list(scratch.iterdir())
