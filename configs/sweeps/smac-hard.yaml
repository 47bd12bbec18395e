# QMIX against SMAC-Hard's pools on SMAC's 23 maps in the built-in simulator, until it wins 95%: sweep smac-hard
# SMAC-Hard trains for 1e7 steps. These maps get fewer, so that none takes much over ten minutes of one core.
algorithms: [qmix]
games:
  - {env: battle:3m, steps: 6e6}
  - {env: battle:8m, steps: 6e6}
  - {env: battle:5m_vs_6m, steps: 6e6}
  - {env: battle:8m_vs_9m, steps: 6e6}
  - {env: battle:10m_vs_11m, steps: 5e6}
  - {env: battle:MMM, steps: 5e6}
  - {env: battle:MMM2, steps: 5e6}
  - {env: battle:2s3z, steps: 6e6}
  - {env: battle:3s5z, steps: 6e6}
  - {env: battle:3s5z_vs_3s6z, steps: 6e6}
  - {env: battle:3s_vs_3z, steps: 6e6}
  - {env: battle:3s_vs_4z, steps: 6e6}
  - {env: battle:3s_vs_5z, steps: 6e6}
  - {env: battle:1c3s5z, steps: 5e6}
  - {env: battle:2m_vs_1z, steps: 6e6}
  - {env: battle:corridor, steps: 5e6}
  - {env: battle:6h_vs_8z, steps: 6e6}
  - {env: battle:2s_vs_1sc, steps: 6e6}
  - {env: battle:so_many_baneling, steps: 5e6}
  - {env: battle:25m, steps: 2e6}
  - {env: battle:27m_vs_30m, steps: 2e6}
  - {env: battle:bane_vs_bane, steps: 2e6}
  - {env: battle:2c_vs_64zg, steps: 3e6}
settings:
  opponent: hard
  agent: entity
  # With these two, an outnumbered team learns much sooner to beat more than the attack-move.
  continuing_episode: false
  exploration_decay: 2e-6
  stop_when_solved: true
  success_threshold: 0.95
  test_steps: 100000
seeds: [0]
