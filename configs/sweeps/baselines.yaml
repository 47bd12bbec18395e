# The usual baselines on an easy and a hard battle, each with its preset: sweep baselines
algorithms: [iql, vdn, qmix, qplex, ippo, mappo]
games:
  - {env: battle:2s3z, steps: 5e5}
  - {env: battle:5m_vs_6m, steps: 1e6}
seeds: [101, 102, 103]
