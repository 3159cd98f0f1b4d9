import re

import pyarrow.parquet as pq
import pytest

from phrasebar.policy.policy import REFERENCE
from tests.support import ROOT, publish, refusal, result


@pytest.fixture(scope="module")
def log(simulate, tmp_path_factory):
    pq.write_table(
        simulate("neutral", 1500), path := tmp_path_factory.mktemp("log") / "log.parquet"
    )
    return path


def test_the_manuals_reward_function_is_learned_from(log, model, tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    (tmp_path / "rewards.py").write_text(code)
    reward, fitted = f"{tmp_path}/rewards.py:long_words", tmp_path / "fitted.json"
    weights = result("fit", log, "--model", model, "-o", fitted, "--reward", reward)["weights"]
    assert weights["long_word"] > 0.5
    again = refusal("fit", log, "--model", model, "-o", fitted, "--policy", fitted)
    assert f"pass --reward {reward}" in again


def test_a_reward_that_only_the_registry_names_is_never_run(model, redis, store, tmp_path):
    (code := tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    publish(store, REFERENCE.with_reward(f"{code}:reward"))
    place = ("--redis", redis.address, "--archive", tmp_path / "archive")
    assert "pass --reward" in refusal("train", "--model", model, *place)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        ("clicks", "unknown reward"),
        ("absent.py:f", "cannot load"),
        ("math:pow", "raised TypeError"),
        ("builtins:str.find", "unknown reward"),
    ],
)
def test_a_reward_that_cannot_be_used_is_named(log, model, reward, cause):
    assert cause in refusal("evaluate", log, "--model", model, "--reward", reward)
