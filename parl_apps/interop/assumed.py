"""Reading a file by its arrays' names, with the usual values for all that it leaves open.

Only `--init-plain` asks for that, or a certificate that records it: its proof is of the network so read.
"""

from parl_apps.envs.contract import EnvSpec
from parl_apps.interop import crop
from parl_apps.interop.sb3.archive import class_name
from parl_apps.interop.weights.acting_part import acting_arrays
from parl_apps.interop.weights.contract import ACTIVATIONS, FileSettings
from parl_apps.interop.weights.file import WeightsFile


class Reading(FileSettings):
    assumed: bool = False


def _usual_activation(found: WeightsFile, spec: EnvSpec) -> str:
    if found.settings:
        default = "Tanh" if any(key.startswith("mlp_extractor.") for key in found.arrays) else "ReLU"
        named = class_name(found.settings.get("policy_kwargs", {}).get("activation_fn", default))
        return {each.replace("_", ""): each for each in ACTIVATIONS}.get(named.split(".")[-1].lower(), "auto")
    arrays, _ = acting_arrays(found.arrays, spec, squashes=True)
    widths = {key: array.shape[:1] for key, array in arrays.items() if key.endswith("weight")}
    is_parl_s_quick_start = widths == {"fc1.weight": (10 * spec.n_actions,), "fc2.weight": (spec.n_actions,)}
    return "tanh" if found.kind == "Paddle" and is_parl_s_quick_start else "relu"


def with_assumptions(found: WeightsFile, spec: EnvSpec, told: FileSettings) -> FileSettings:
    return told.model_copy(
        update={
            "activation": _usual_activation(found, spec) if told.activation == "auto" else told.activation,
            "dqn_type": told.dqn_type or next(iter(crop.layouts_that_fit(found.arrays)), None),
            "squash": "tanh",
        }
    )
