"""The papers' figures. Their full texts were not at hand: these are from third-party notes and model cards."""

BENCHMARKS = ("tombench", "tombench-hard", "socialiqa", "simpletom", "emobench", "motivebench", "hitom", "tactfultom")
MEAN = "mean"  # over those eight
SOTOPIA = ("sotopia:all, self-play", "sotopia:hard, self-play", "sotopia:all, partner", "sotopia:hard, partner")
SOTOPIA_MODEL = "gpt-4o"  # the judge and the partner of every published score

Figures = dict[str, dict[str, float]]  # by row and column: accuracy in percent, or the goal score


def _goal(*scores: float) -> dict[str, float]:
    return dict(zip(SOTOPIA, scores, strict=True))


_RELEASED_8B = {
    "tombench": 68.8,
    "tombench-hard": 62.8,
    "simpletom": 96.8,
    "emobench": 70.1,
    "hitom": 70.8,
    "tactfultom": 50.8,
    MEAN: 72.7,
}

TRAINED: dict[str, Figures] = {
    "social_r1:qwen3-4b": {"before GRPO": {MEAN: 58.2}, "outcome_only": {MEAN: 63.3}, "full": {MEAN: 68.8}},
    "social_r1:qwen3-8b": {
        "before GRPO": {"tombench-hard": 34, MEAN: 58.8},
        "outcome_only": {MEAN: 70.0},
        "full": _RELEASED_8B,
    },
    "savoir:qwen2.5-7b": {
        "full": _goal(8.43, 7.93, 8.42, 7.18),
        "direct": _goal(7.80, 7.81, 8.31, 6.68),  # Sotopia-RL, whose own paper gives 7.17 for the last
        "expected_utility": {SOTOPIA[3]: 6.89},  # one source swaps these two
        "shapley": {SOTOPIA[3]: 6.96},
        "credit.episodes=7500": {SOTOPIA[3]: 7.18},
        "credit.episodes=2000": {SOTOPIA[3]: 6.23},
    },
}

# By a model's name in lower case, without its owner.
BASELINES: Figures = {
    "socialr1-8b": _RELEASED_8B,
    "o3": {"tombench-hard": 59, MEAN: 74.5},
    "gpt-5": {MEAN: 69.6},
    "qwen3-32b": {"tombench-hard": 52, MEAN: 66.2},
    "qwen3-8b": {"tombench-hard": 34, MEAN: 58.8},
    "qwen3-4b": {MEAN: 58.2},
    "llama-3.1-70b": {MEAN: 61.1},
    "deepseek-r1": {"tombench-hard": 61, MEAN: 70.7} | _goal(7.97, 5.86, 7.92, 6.20),
    "gpt-4o": _goal(8.19, 6.97, 8.19, 6.97),
    "claude-3.5-sonnet": _goal(8.29, 6.33, 8.42, 6.64),
    "o3-mini": _goal(7.38, 5.14, 7.96, 6.33),
}

NOTES = {
    "social_r1:qwen3-4b": "The paper trained on ToMBench-Hard's training questions, which are not public.",
    "social_r1:qwen3-8b": "The paper trained on ToMBench-Hard's training questions, which are not public.",
    "savoir:qwen2.5-7b": "The ablations' definitions are ours, so their published figures are a guide only.",
    "tsr:qwen2.5-7b": "The paper reports a goal score 7.32% above GPT-4o's, on Hard or on average.",
}
