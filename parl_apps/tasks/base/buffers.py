"""The replay buffers, sized by a task's settings. Making one reserves no memory."""

from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.replay.contract import Replay


def transition_replay(settings: Any, spec: EnvSpec) -> Replay:
    from parl_apps.replay.transitions import TransitionReplay  # loads Numba

    # Closing rows take up to half the places, and a buffer that cannot hold the warm-up would never be used.
    capacity = max(settings.replay_buffer_size, 2 * settings.memory_warmup_size)
    n_step = getattr(settings, "n_step", 1)
    return TransitionReplay(spec, settings.n_slots, capacity, n_step=n_step, gamma=settings.gamma)


def episode_replay(settings: Any, spec: EnvSpec) -> Replay:
    from parl_apps.replay.episodes import EpisodeReplay, FixedEpisodes  # loads Numba

    if data := settings.facts.data:
        room = {"capacity": data.episodes, "max_bytes": data.packed_bytes, "max_batch": settings.batch_size}
        return FixedEpisodes(spec, settings.n_slots, **room)
    return EpisodeReplay(
        spec,
        settings.n_slots,
        capacity=settings.replay_buffer_size,
        max_bytes=settings.replay_memory_mb * 10**6,
        min_episodes=settings.memory_warmup_size,
        max_batch=settings.batch_size,
    )
