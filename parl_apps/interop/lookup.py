"""From another project's file to networks that play: one for the whole team, or one for each agent."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop import crop, parl
from parl_apps.interop.files import read_weights
from parl_apps.interop.pymarl.agent import import_agent
from parl_apps.interop.weights import plain
from parl_apps.interop.weights.acting_part import acting_arrays, one_for_each_agent, words_of
from parl_apps.interop.weights.contract import FileSettings, ImportedWeights
from parl_apps.interop.weights.file import WeightsFile
from parl_apps.interop.weights.order import some

ANY_POLICY = "Any policy plays as python:MODULE:CLASS; docs/migrating.md has a ten-line example"
_ACTIVATIONS = {
    name.replace("_", ""): name for name in get_args(FileSettings.model_fields["activation"].annotation)
}
_log = logging.getLogger(__name__)


def _stated_activation(found: WeightsFile, options: FileSettings) -> str | None:
    if options.activation != "auto" or found.activation is None:
        return None if options.activation == "auto" else options.activation
    if found.activation.lower() not in _ACTIVATIONS:
        raise UserError(f"its activation, {found.activation}, is not known here")
    return _ACTIVATIONS[found.activation.lower()]


def _plain(
    found: WeightsFile, arrays: Snapshot, left_out: list[str], spec: EnvSpec, options: FileSettings
) -> ImportedWeights:
    scale, stated = crop.input_scale(found.arrays, spec, options.dqn_type), _stated_activation(found, options)
    usual = "tanh" if found.kind == "Paddle" and parl.is_quick_start(arrays, spec) else "relu"
    imported = plain.import_weights(arrays, spec, stated or usual, is_stated=bool(stated), input_scale=scale)
    has_critic = bool(words_of(" ".join(left_out)) & {"critic", "value", "val", "v", "vf"})
    is_duelling = bool(words_of(" ".join(arrays)) & {"adv", "advantage", "a"})
    if not stated and has_critic and not is_duelling and spec.discrete and not spec.pixels:
        raise UserError(
            "it is an actor-critic, as likely to have tanh between its layers as ReLU; give --activation"
            " tanh or --activation relu"
        )
    is_crop_s = spec.pixels and crop.layouts_that_fit(found.arrays)
    return replace(imported, is_a_guess=not (stated or is_crop_s))


def networks_in(found: WeightsFile, spec: EnvSpec, options: FileSettings) -> list[ImportedWeights]:
    arrays, left_out = acting_arrays(found.arrays, spec)
    if not arrays:
        raise UserError(f"it has only what learning needs ({some(left_out)}), and no network that acts")
    if any("hyper" in words_of(key) for key in arrays) and not any("rnn" in key for key in arrays):
        raise UserError("it is a mixer, which does not act; give the agent's file")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError("its weights hold NaN or infinity; use an earlier checkpoint")
    each = one_for_each_agent(arrays)
    if each and len(each) != spec.n_agents:
        raise UserError(f"it has a network for each of {len(each)} agents, but the game has {spec.n_agents}")
    networks = []
    for agent, own in enumerate(each or [arrays]):
        imported = import_agent(own, spec, options.obs_last_action, agent if each else None)
        if imported and options.activation not in ("auto", "relu"):
            raise UserError("a PyMARL agent has ReLU, so leave --activation out")
        networks.append(imported or _plain(found, own, left_out, spec, options))
    notes = ", one for each agent" * bool(each) + f", leaving out {some(left_out)}" * bool(left_out)
    return [replace(network, reading=network.reading + notes) for network in networks]


def import_file(path: Path, spec: EnvSpec, options: FileSettings) -> list[ImportedWeights]:
    """Says how the file was read. A refusal says what it holds, and how to play it all the same."""
    try:
        found = read_weights(path)
    except UserError as error:
        raise UserError(f"{error}. {ANY_POLICY}") from None
    try:
        networks = networks_in(found, spec, options)
    except UserError as error:
        raise UserError(f"{path} cannot play {spec.name}: {error}. It is {found}. {ANY_POLICY}") from None
    if networks[0].is_a_guess:
        _log.warning(
            "%s does not name its activation (see --activation), and is read as %s", path, networks[0].reading
        )
    else:
        _log.info("Read %s as %s", path, networks[0].reading)
    return networks
