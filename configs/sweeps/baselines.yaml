# The usual baselines on an easy and a hard battle, each with its preset: sweep baselines
algorithms: [iql, vdn, qmix, qplex, ippo, mappo]
games: [battle:2s3z, battle:5m_vs_6m]
seeds: [0, 1, 2]
