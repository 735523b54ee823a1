from experiments.grpo_teaches import Study


def test_grpo_teaches_and_shuffled_rewards_do_not(tmp_path):
    study = Study(tmp_path, seed=0, overrides=["--config.grpo.steps=60", "--config.eval.validation_size=0"])
    assert study.start["format"]["mean"] >= 0.95
    assert study.grpo()["mean"] >= 0.15
    assert study.grpo(shuffled=True)["mean"] < 0.05
