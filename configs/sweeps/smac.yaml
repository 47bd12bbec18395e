# QMIX on SMAC's 23 maps in the built-in simulator, each with its preset, until it wins 90%: sweep smac
algorithms: [qmix]
games:
  - battle:3m
  - battle:8m
  - battle:25m
  - battle:5m_vs_6m
  - battle:8m_vs_9m
  - battle:10m_vs_11m
  - battle:27m_vs_30m
  - battle:MMM
  - battle:MMM2
  - battle:2s3z
  - battle:3s5z
  - battle:3s5z_vs_3s6z
  - battle:3s_vs_3z
  - battle:3s_vs_4z
  - battle:3s_vs_5z
  - battle:1c3s5z
  - battle:2m_vs_1z
  - battle:corridor
  - battle:6h_vs_8z
  - battle:2s_vs_1sc
  - battle:so_many_baneling
  - battle:bane_vs_bane
  - battle:2c_vs_64zg
settings:
  stop_when_solved: true
seeds: [0]
