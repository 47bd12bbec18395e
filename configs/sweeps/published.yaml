# The usual baselines with their papers' settings, in the built-in simulator: sweep published
# On these two maps MAPPO's authors take the values of ppo-mappo unchanged.
algorithms:
  - iql: {config: qmix-pymarl}
  - vdn: {config: qmix-pymarl}
  - qmix: {config: qmix-pymarl}
  - qplex: {config: qmix-qplex}
  - ippo: {config: ppo-mappo}
  - mappo: {config: ppo-mappo}
games: [battle:3m, battle:1c3s5z]
settings: {steps: 2e6}
seeds: 0-4
