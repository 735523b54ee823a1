import dataclasses
from types import SimpleNamespace
from unittest.mock import MagicMock

from socialjax.data.episodes import Turn
from socialjax.judges.episodes import judges_case, rubric_of
from socialjax.judges.reasons import note
from socialjax.methods.tsr import scores
from tests.report.folders import talk


def test_equal_responses_have_the_reasons_of_their_own_endings(monkeypatch):
    def play_on(starts, *_):
        return [[start.then(Turn(1, text=f"Ending {start.id}."))] for start in starts]

    def judge(_, episodes):
        for episode in episodes:
            note(rubric_of(episode), judges_case(episode), episode.turns[-1].text)
        return [[{"goal": int(episode.id)}] for episode in episodes]

    monkeypatch.setattr(scores, "play_against", play_on)
    monkeypatch.setattr(scores, "judge_episodes", judge)
    dialogues = MagicMock(**{"config.eval.batch_size": 2})
    scorer = scores.Scorer(dialogues, SimpleNamespace(model=None, goal="episode", exact=False))
    history = dataclasses.replace(talk(0, 0), turns=(), scores=())
    responses = [scores.Response(history, Turn(0, text="Please.")) for _ in range(2)]
    assert scorer.goal(responses, None, ())[0].tolist() == [0, 1]
    assert [scorer.reasons_for(response)["goal"] for response in responses] == ["Ending 0.", "Ending 1."]
