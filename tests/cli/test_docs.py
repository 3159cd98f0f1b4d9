"""The manual's commands and code, run as written, on other ports, seeded and with all logged."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from phrasebar.cli.local.processes import free_port, wait_for_line
from phrasebar.cli.main import build_command
from phrasebar.server.security.writer_tokens import verify
from tests.corpus import reviews
from tests.support import ROOT, program, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL
    )


def execute(command, address, **options):
    command = [part.replace("127.0.0.1:50051", address) for part in command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def test_from_a_corpus_to_retraining_and_rollback(tmp_path, held_out, stack, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corpus.txt").write_text("\n".join(reviews(2000)), "utf-8")
    shutil.copy(held_out, tmp_path / "held-out.txt")
    address, port = f"127.0.0.1:{free_port()}", free_port()
    settings = {
        "REDIS_PORT": port,
        "REDIS": f"redis://127.0.0.1:{port}",
        "LISTEN": address,
        "METRICS": "127.0.0.1:0",
        "LOG_SHARE": 1,
        "SEED": 0,
    }
    env = os.environ | {f"PHRASEBAR_{name}": str(value) for name, value in settings.items()}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    pages, output = ("models.md", "training.md", "timing.md", "privacy.md"), ""
    for line in (
        line for page in pages for block in blocks(page, "sh") for line in block.splitlines()
    ):
        if line.endswith("&"):
            with (log := tmp_path / f"{line.split()[1]}.log").open("w") as file:
                process = subprocess.Popen(
                    ["sh", "-c", f"exec {line[:-1]}"],
                    cwd=tmp_path,
                    env=env,
                    stdout=file,
                    stderr=file,
                )
            stack.callback(process.wait)
            stack.callback(process.send_signal, signal.SIGTERM)
            wait_for_line(process, log, lambda text: "serving" in text or "Ready to accept" in text)
        else:
            server = {"PHRASEBAR_SERVER": address} if line.startswith("phrasebar suggest") else {}
            if ">" in line:
                execute(["sh", "-c", line], address, env=env)
                continue
            name, *arguments = shlex.split(line.replace("127.0.0.1:50051", address))
            done = run(*arguments, env=env | server)
            assert (name, done.returncode) == ("phrasebar", 0), f"{line}\n{done.stderr}"
            output += done.stdout
    decisions = re.findall(r"(?m)^decision +(\w+)", output)
    assert {"published", "promoted"} & set(decisions[:2])
    assert decisions[2] == "published"
    assert re.search(r"paused +yes", output)
    assert re.search(r"erased +[1-9]", output)


def test_the_recipe_for_a_writer_token():
    exec(blocks("operations.md", "python")[0], names := {})
    assert verify([key := "k" * 32], names["writer_token"]("user-17", key)).writer_id == "user-17"


def test_the_node_example(shared_client, tmp_path):
    program("npm")
    for folder in ("examples", "proto"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("node_modules")
        )
    printed = execute(
        ["sh", "-ec", blocks("integration.md", "sh")[0]], shared_client.address, cwd=tmp_path
    )
    assert re.search(r"The food was delic\w+.+\nOUTCOME_STATUS_STORED\n$", printed)


def test_the_grpcurl_line(shared_client):
    program("grpcurl")
    assert '"insertions"' in execute(
        ["sh", "-ec", blocks("integration.md", "sh")[1]], shared_client.address
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        assert (path := page.parent / target if target else page).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], anchor


def test_every_command_is_listed():
    listed = (ROOT / "docs/commands.md").read_text("utf-8")
    for name, command in build_command().commands.items():
        assert all(
            re.search(rf"[` ]{word}[` ]", listed)
            for word in (name, *getattr(command, "commands", ()))
        )


def test_the_architecture_names_functions_that_exist():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    named = re.findall(r"`(?:\w+\.)?(\w+)` in \[\w+\.py\]\((.*?)\)", page)
    assert len(named) > 5
    assert [n for n, path in named if f"def {n}(" not in (ROOT / "docs" / path).read_text()] == []
