"""What a method is given: its config, checked, its folder, and the stages that every method has."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from jax.sharding import Mesh
from ml_collections import ConfigDict

from socialjax.engine.choice import SamplerSettings
from socialjax.evaluation.tables import print_table
from socialjax.model import scratch
from socialjax.model.policy import Network, Policy, PolicySettings, load_policy
from socialjax.model.scratch import ScratchSize
from socialjax.plan.costs import Cost
from socialjax.plan.shapes import Models
from socialjax.rl.update import Optimizer
from socialjax.runtime.dashboards import WeightsAndBiases
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.mesh import make_mesh
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import is_run
from socialjax.stages.stage import Stage
from socialjax.training import first_release
from socialjax.training.grpo import GrpoSettings, Rollout, reinforce
from socialjax.training.loop import Schedule, Validation, Workspace
from socialjax.training.saved import BASE, SCRATCH, base_model, copy_trained, policy_settings

# Texts to learn tokens from, and phrases that become one token each.
Vocabulary = tuple[Sequence[str], Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Learning:
    """The fields that every method has, as typed settings. Building them checks them."""

    model: str
    policy: PolicySettings
    scratch: ScratchSize
    sampler: SamplerSettings
    eval_sampler: SamplerSettings
    sft: Schedule
    grpo: GrpoSettings

    @classmethod
    def of(cls, config: ConfigDict) -> "Learning":
        fields = config.to_dict()
        require_at_least(0, "eval.", validation_size=config.eval.validation_size)
        require_at_least(1, "eval.", every=config.eval.every, batch_size=config.eval.batch_size)
        require_at_least(1, "checkpoint.", **fields["checkpoint"])
        require_at_least(1, "data.", max_prompt_tokens=config.data.max_prompt_tokens)
        if config.grpo.steps and not config.sampler.temperature > 0:
            raise UserError("GRPO needs samples that differ. Set sampler.temperature above 0.")
        if config.judge.reasons and not config.judge.url:
            raise UserError("Only a judge on a server gives its reasons. Add judge.url, or leave out judge.reasons.")
        return Learning(
            config.model.name,
            policy_settings(fields["model"]),
            ScratchSize(**fields["model"]["scratch"]),
            SamplerSettings(**fields["sampler"]),
            SamplerSettings(config.sampler.max_new_tokens, config.eval.temperature),
            Schedule.of("sft", fields["sft"]),
            GrpoSettings(**fields["grpo"] | {"optimizer": Optimizer(**fields["grpo"]["optimizer"])}),
        )


class Job:
    """Nothing is read, loaded or written until a stage runs."""

    def __init__(self, config: ConfigDict, workdir: str | AnyPath = "", mesh: Mesh | None = None) -> None:
        self.config, self.workdir, self.folder, self._mesh = config, workdir, as_path(workdir), mesh
        self.settings, self.seed = Learning.of(config), config.seed
        self.wandb = WeightsAndBiases(config.wandb, self.folder)
        self.results: dict[str, Any] = {}  # stages add to it, and it becomes results.json

    @functools.cached_property
    def mesh(self) -> Mesh:
        return self._mesh or make_mesh(self.config.mesh.tp)

    @functools.cached_property
    def workspace(self) -> Workspace:
        saving = self.config.checkpoint
        return Workspace(self.folder, self.seed, saving.every, saving.keep, self.config.profile, self.wandb)

    @functools.cached_property
    def shapes(self) -> Models:
        """Loads models as shapes, for a stage's cost."""
        return Models(self.mesh, self.settings.scratch)

    @functools.cached_property
    def policy_shapes(self) -> Network:
        return self.shapes.load(self.settings.model, self.settings.policy, train=True)

    def add_table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
        """A method's own table: it is printed, kept in the results and shown in the report."""
        cells = [[f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
        self.results.setdefault("tables", []).append({"title": title, "header": list(header), "rows": cells})
        print_table(title, header, cells)

    def load_policy(self, vocabulary: Callable[[], Vocabulary]) -> Policy:
        """The model to train. Only one from scratch asks for the `vocabulary`."""
        name, base = self.settings.model, self.folder / BASE
        if not (base / "config.json").exists():
            if name == SCRATCH:
                scratch.create(base, self.settings.scratch, *vocabulary(), self.seed)
            elif is_run(as_path(name)):
                copy_trained(as_path(name), base, self.mesh)
        settings = first_release.as_begun(self.folder, self.settings.policy)
        return load_policy(base_model(self.folder, name), settings, self.mesh, train=True, seed=self.seed)

    def grpo(
        self,
        make_rollout: Callable[..., Rollout],
        reads: Sequence[str],
        settings: Sequence[str],
        validation: Callable[[], Validation | None],
        cost: Callable[[], Sequence[Cost]],
    ) -> Stage:
        """`make_rollout` is given what the stage `reads` beside the policy."""

        def run(policy: Policy, *inputs: Any) -> Policy:
            grpo, sampler = self.settings.grpo, self.settings.sampler
            return reinforce(self.workspace, policy, grpo, sampler, make_rollout(*inputs), validation())

        return Stage(
            "grpo",
            run,
            reads=("policy", *reads),
            makes="policy",
            settings=("grpo.*", "eval.every", "eval.temperature", "reward.*", "judge.*", *settings),
            stores=("rollouts",),
            cost=cost,
            active=bool(self.settings.grpo.steps),
            shared=False,
        )
