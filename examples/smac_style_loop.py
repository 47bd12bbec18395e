"""Train a team briefly, then play it in a loop written for SMAC's `StarCraft2Env`, on the simulator."""

from parl_apps import api
from parl_apps.api import StarCraft2Env  # in place of: from smac.env import StarCraft2Env

team = api.load_policy(api.train("qmix", env="battle:3m", steps=5000, actors=0)["run"])
env = StarCraft2Env(map_name="3m", seed=0)
for _ in range(10):
    env.reset()
    team.reset()
    over = False
    while not over:
        reward, over, info = env.step(team.act(env.get_obs(), env.get_avail_actions()))
print("Battles played:", env.get_stats()["battles_game"])
env.close()
