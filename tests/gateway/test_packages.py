"""Each client, installed alone, runs the manual's examples."""

import json
import os
import re
import subprocess
import sys

from tests.support import ROOT, program


def examples(page, language):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_python_client(shared_client, tmp_path):
    pip = (sys.executable, "-m", "uv", "pip", "install", "-c", ROOT / "constraints.txt")
    output(*pip, "--target", alone := tmp_path / "alone", ROOT / "client")
    installed = {path.name.partition("-")[0] for path in alone.glob("*.dist-info")}
    assert installed == {"phrasebar_client", "grpcio", "protobuf", "typing_extensions"}
    assert sum(path.stat().st_size for path in alone.rglob("*")) < 30e6
    printed = [
        # -S leaves out this environment's packages.
        output(
            *(sys.executable, "-S", "-c", code.replace("127.0.0.1:50051", shared_client.address)),
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(alone)},
        )
        for code in examples("integration.md", "python")
    ]
    assert printed[0].splitlines()[-1].startswith("The food was")
    assert printed[1] == "The service was good\n"
    assert printed[2] == "Ask Anneke about lunch\n('Ask', 'about lunch')\n"


def test_the_npm_tarball(backend, tmp_path):
    npm = (program("npm"), "--silent", "--prefer-offline", "--no-audit")
    tarball = output(*npm, "pack", ROOT / "client", cwd=tmp_path).split()[-1]
    output(*npm, "install", "--prefix", tmp_path, tmp_path / tarball)
    package = tmp_path / "node_modules/phrasebar-client"
    assert (
        package / json.loads((package / "package.json").read_text())["exports"]["types"]
    ).exists()
    with backend.gateway() as gateway:
        code = examples("javascript.md", "js")[0].replace("127.0.0.1:8090", gateway.address)
        env = os.environ | {"PHRASEBAR_TOKEN": backend.token()}
        printed = output("node", "--input-type=module", "-e", code, cwd=tmp_path, env=env)
    assert printed.endswith("The food was delicious!\n")
