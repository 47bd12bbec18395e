"""From another project's file to networks that play: one for the whole team, or one for each agent."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop import crop
from parl_apps.interop.assumed import Reading, with_assumptions
from parl_apps.interop.files import read_weights
from parl_apps.interop.pymarl.agent import import_agent
from parl_apps.interop.sb3.policy import import_policy
from parl_apps.interop.weights import plain
from parl_apps.interop.weights.acting_part import acting_arrays, one_for_each_agent, words_of
from parl_apps.interop.weights.contract import FileSettings, ImportedWeights, Unsaid
from parl_apps.interop.weights.file import WeightsFile
from parl_apps.interop.weights.order import some

ANY_POLICY = "Any policy plays as python:MODULE:CLASS; docs/migrating.md has a ten-line example"
_log = logging.getLogger(__name__)


def _network(arrays: Snapshot, spec: EnvSpec, told: FileSettings, agent: int | None) -> ImportedWeights:
    return import_agent(arrays, spec, told, agent) or plain.import_weights(
        arrays, spec, told, crop.input_scale(spec, told.dqn_type)
    )


def _check_holds_one_network(arrays: Snapshot, spec: EnvSpec) -> None:
    """For arrays that make no network together, though those under one name may."""
    names = list(dict.fromkeys(key.partition(".")[0] for key in arrays))
    for name in names if 1 < len(names) <= plain.MAX_NETWORKS else ():
        if plain.fits({key: array for key, array in arrays.items() if key.startswith(f"{name}.")}, spec):
            raise UserError(
                f"it holds several networks ({some(names)}) and does not say which of them acts; save that"
                " one's state_dict() alone"
            )


def _bare_networks(found: WeightsFile, spec: EnvSpec, told: FileSettings) -> list[ImportedWeights]:
    arrays, left_out = acting_arrays(found.arrays, spec, squashes=told.squash == "tanh")
    if not arrays:
        raise UserError(f"it has only what learning needs ({some(left_out)}), and no network that acts")
    if any("hyper" in words_of(key) for key in arrays) and not any("rnn" in key for key in arrays):
        raise UserError("it is a mixer, which does not act; give the agent's file")
    _check_finite(arrays)
    if each := one_for_each_agent(arrays):
        if len(each) != spec.n_agents:
            raise UserError(
                f"it has {len(each)} networks of one shape, for {spec.n_agents} agents in the game"
            )
        networks = [_network(own, spec, told, agent) for agent, own in enumerate(each)]
    else:
        try:
            networks = [_network(arrays, spec, told, None)]
        except Unsaid:
            raise
        except UserError:
            _check_holds_one_network(arrays, spec)
            raise
    notes = ", one for each agent" * bool(each) + f", leaving out {some(left_out)}" * bool(left_out)
    return [replace(network, reading=network.reading + notes) for network in networks]


def _check_finite(arrays: Snapshot) -> None:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError("its weights hold NaN or infinity; use an earlier checkpoint")


def networks_in(found: WeightsFile, path: Path, spec: EnvSpec, told: FileSettings) -> list[ImportedWeights]:
    if isinstance(told, Reading) and told.assumed:
        return _bare_networks(found, spec, with_assumptions(found, spec, told))
    crop.check_layout(found.arrays, spec, told.dqn_type)
    if found.settings:
        network = import_policy(found, path, spec, told)
        _check_finite(network.weights)
        return [network]
    if told.vec_normalize is not None:
        raise UserError("--vec-normalize is for a zip that Stable-Baselines3 saved, which this is not")
    if told.dqn_type and told.activation == "auto":  # as in all of CROP's networks
        told = told.model_copy(update={"activation": "relu"})
    plain.check_says_no_more(found.arrays, spec, told)
    return _bare_networks(found, spec, told)


def import_file(path: Path, spec: EnvSpec, told: FileSettings) -> list[ImportedWeights]:
    """Says how the file was read. A refusal says what it holds, and how to play it all the same."""
    try:
        found = read_weights(path)
    except UserError as error:
        raise UserError(f"{error}. {ANY_POLICY}") from None
    try:
        networks = networks_in(found, path, spec, told)
    except UserError as error:
        holds = "" if found.settings else f" It is {found}."
        refusal = Unsaid if isinstance(error, Unsaid) else UserError
        raise refusal(f"{path} cannot play {spec.name}: {error}.{holds} {ANY_POLICY}") from None
    _log.info("Read %s as %s", path, networks[0].reading)
    return networks
