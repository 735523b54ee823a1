"""What a method is written with. A method is a function from a `Job` to its stages: see docs/new_method.md."""

from socialjax.model.policy import Policy
from socialjax.plan.costs import Cost
from socialjax.stages.dialogues import DialogueStages, SampledTurns
from socialjax.stages.goal_scores import GoalScores
from socialjax.stages.hindsight import Hindsight
from socialjax.stages.job import Job
from socialjax.stages.questions import QuestionStages, Sample, SampledReplies
from socialjax.stages.stage import Stage
from socialjax.stages.tasks import moments
from socialjax.training.groups import Group

__all__ = [
    "Cost",
    "DialogueStages",
    "GoalScores",
    "Group",
    "Hindsight",
    "Job",
    "Policy",
    "QuestionStages",
    "Sample",
    "SampledReplies",
    "SampledTurns",
    "Stage",
    "moments",
]
