"""Maps that are made from their names."""

import numpy as np
import pytest

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.map_families import generated_map
from parl_apps.envs.battle.maps import BattleMap, load_map, map_names
from parl_apps.errors import UserError
from tests.envs.play import reset


def test_smacs_own_maps_are_laid_out_as_their_families_are():
    members = [name for name in map_names() if generated_map(name)]
    assert len(members) == 13
    for name in members:
        own = load_map(name)[1]
        assert BattleMap.parse(generated_map(name)[1] | {"limit": own.limit}) == own


@pytest.mark.parametrize(
    ("given", "name", "agents", "enemies", "limit"),
    [
        ("7M_VS_8M", "7m_vs_8m", 7, 8, 90),
        ("08m_vs_8m", "8m", 8, 8, 120),
        ("1m", "1m", 1, 1, 70),
        ("64m_vs_2m", "64m_vs_2m", 64, 2, 200),
        ("2s4z_vs_5s1z", "2s4z_vs_5s1z", 6, 6, 160),
        ("2s_vs_3z", "2s_vs_3z", 2, 3, 250),
    ],
)
def test_a_name_gives_the_armies_and_the_limit(given, name, agents, enemies, limit):
    env = BattleEnv(given, 1)
    spec, units = env.spec, env.units_EU[0]
    assert (spec.name, spec.n_agents, spec.max_steps) == (f"battle:{name}", agents, limit)
    assert spec.entities.n_enemies == enemies
    reset(env, 0)
    apart = np.hypot(units["x"] - units["x"][:, None], units["y"] - units["y"][:, None])
    assert apart[np.triu_indices(len(units), 1)].min() > 0.5  # the enemies have begun to jostle


@pytest.mark.parametrize("name", ["0m", "65m", "3m_vs_65m", "0s3z", "40s40z", "9" * 18 + "m"])
def test_a_size_past_the_limit_is_refused(name):
    with pytest.raises(UserError, match="1 or more, with 64 a side at most"):
        load_map(name)
