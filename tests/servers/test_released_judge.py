"""What release 0.1 stored of a served judge does not name the server. Only the run's config does."""

import json

import pytest

from socialjax.judges.roles import JudgeSettings
from socialjax.runtime.reply_cache import note_owners
from socialjax.runtime.seeds import key_data
from socialjax.training.roles import judged_file

URL, OTHER = "http://127.0.0.1:8000/v1", "http://127.0.0.1:8001/v1"  # neither is called


@pytest.mark.parametrize(
    ("config", "part"),
    [
        (lambda url: {"model": "script:fair", "url": None, "judge.model": "j", "judge.url": url}, "."),
        (lambda url: {"model": {"name": "m"}, "judge": {"model": "j", "url": url}}, "futures/direct"),
    ],
    ids=["eval", "train"],
)
def test_its_scores_stay_with_the_server_that_the_run_recorded(tmp_path, config, part):
    scores = tmp_path / part / "judged" / f"{key_data('j', 'served').tobytes().hex()}.jsonl"
    for path in (scores, tmp_path / "cache" / "v1" / "0a.json"):
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({}))
    for url in (URL, OTHER):  # the second start finds a config that the first has changed
        note_owners(tmp_path, config(url))
    assert judged_file(tmp_path / part, JudgeSettings("j", URL)) == scores
    for other in (JudgeSettings("j", OTHER), JudgeSettings("j", URL, extra='{"a": 1}')):
        assert judged_file(tmp_path / part, other) != scores
