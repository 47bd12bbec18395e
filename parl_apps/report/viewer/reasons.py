"""Why a policy acted as it did: its scores, its values, and what its network reported."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.weights import load_weights, shape_differences
from parl_apps.policies import zoo
from parl_apps.policies.certified import CertifiedRecipe
from parl_apps.policies.load import PolicyRecipe
from parl_apps.policies.witness import Witness
from parl_apps.tasks.base.lookup import find_task

if TYPE_CHECKING:
    from parl_apps.tasks.base.appraiser import Appraiser

MAX_METRIC_SIZE = 2**14
"""Numbers in one array at one step."""
_OWN_VALUES = "Shown instead are each agent's own value of its action, and their mean over the living."
_NO_VALUES = "So no value is shown, only the rewards."


@dataclass
class Reasons:
    """Of one slot at one step."""

    score_NA: Floats | None = None
    team_value: float | None = None
    part_N: Floats | None = None
    metrics: dict[str, Floats] = field(default_factory=dict)


def _meaning(recipe: PolicyRecipe) -> str:
    """What its scores are. Another project's file does not say whether it holds values or logits."""
    if isinstance(recipe, CertifiedRecipe) and recipe.certificate.smoothing != "one_sample":
        return "smoothed score"
    if not recipe.task or (recipe.acting_only and not zoo.is_zoo(recipe.source)):
        return "score"
    return find_task(recipe.task).score_meaning(recipe.settings)


def _as_floats(value: Any) -> Floats | None:
    with suppress(TypeError, ValueError):
        return np.array(value.numpy() if hasattr(value, "numpy") else value, np.float32).squeeze()
    return None


class Explainer:
    def __init__(self, recipe: PolicyRecipe) -> None:
        self._spec, self.meaning = recipe.spec, _meaning(recipe)
        self._appraiser: Appraiser | None = None
        self.discount: float | None = None
        self.left_out: set[str] = set()
        """The metrics that are too large, or no numbers."""
        task = find_task(recipe.task) if recipe.task else None
        if not recipe.has_network:
            self.about = f"This policy has no network that can be looked into. {_NO_VALUES}"
        elif self.meaning == "value" and task and not task.Appraiser:
            self.about = "An agent's value is that of its chosen action, and a team's is their mean."
            self.discount = getattr(recipe.settings, "gamma", None)
        elif self.meaning == "smoothed score":
            self.about = f"A smoothed policy has scores from 0 to 1, and no values. {_NO_VALUES}"
        elif lack := self._find_appraiser(recipe):
            self.about = f"{lack} {_OWN_VALUES if self.meaning == 'value' else _NO_VALUES}"

    def _find_appraiser(self, recipe: PolicyRecipe) -> str | None:
        """Returns why there is none."""
        if recipe.acting_only or not recipe.task:
            return "This file holds only the acting network, with no mixer or critic."
        if recipe.part:
            return "This run's critic judges both armies at once, and only one of them plays here."
        if not (build := find_task(recipe.task).Appraiser):
            return "This run's task does not say what a moment is worth."
        if self.meaning == "score" and self._spec.discrete:
            return "This run's scores are not values."
        appraiser = build(recipe.settings, recipe.spec)
        if appraiser.lack:
            return appraiser.lack
        if shape_differences(appraiser.model, recipe.weights):
            return "This run's mixer or critic does not fit this game."
        load_weights(appraiser.model, recipe.weights)
        appraiser.model.eval()
        self._appraiser, self.about, self.discount = appraiser, appraiser.about, appraiser.discount
        return None

    def explain(self, witness: Witness, slot: int, carried: dict[str, Any]) -> Reasons:
        assert witness.action_EN is not None
        (step, memory_ENM), action_EN = witness.given(slot), witness.action_EN[slot : slot + 1]
        reasons = Reasons()
        if (score_NA := witness.scores(slot)) is not None:
            reasons.metrics = self._reported(witness)
            if self._spec.discrete:  # or else they are the action itself
                reasons.score_NA = self._readable(score_NA, step.mask_ENA[0])
        if self._appraiser:
            reasons.team_value, reasons.part_N = self._appraiser.appraise(
                step, memory_ENM, action_EN, carried
            )
        elif self.meaning == "value" and score_NA is not None:
            reasons.part_N = np.take_along_axis(score_NA, action_EN.T, axis=1)[:, 0]
        return reasons

    def _readable(self, score_NA: Floats, mask_NA: Array) -> Floats:
        if self.meaning == "probability":
            logit_NA = np.where(mask_NA, score_NA, np.finfo(np.float32).min)
            odds_NA = np.exp(logit_NA.astype(float) - logit_NA.max(axis=1, keepdims=True))
            score_NA = odds_NA / odds_NA.sum(axis=1, keepdims=True)
        return np.where(mask_NA, score_NA, 0).astype(np.float32)

    def _reported(self, witness: Witness) -> dict[str, Floats]:
        """The network has just run on this slot alone. Layers that use one name are told apart by theirs."""
        layers = witness.behaviour.model.named_sublayers(include_self=True) if witness.behaviour else ()
        found = [
            (path, str(name), value)
            for path, layer in layers
            if isinstance(metrics := vars(layer).get("metrics"), dict)
            for name, value in metrics.items()
        ]
        names, arrays = [name for _, name, _ in found], {}
        for path, name, value in found:
            label = f"{name} of {path}" if path and names.count(name) > 1 else name
            is_small = math.prod(getattr(value, "shape", ())) <= MAX_METRIC_SIZE
            if is_small and (array := _as_floats(value)) is not None and 0 < array.size <= MAX_METRIC_SIZE:
                arrays[label] = array
            else:
                self.left_out.add(label)
        return arrays
