# QMIX on SMACv2's 15 scenarios in the built-in simulator, each with its preset: sweep smacv2
algorithms: [qmix]
games:
  - battle:protoss_5_vs_5
  - battle:terran_5_vs_5
  - battle:zerg_5_vs_5
  - battle:protoss_10_vs_10
  - battle:terran_10_vs_10
  - battle:zerg_10_vs_10
  - battle:protoss_10_vs_11
  - battle:terran_10_vs_11
  - battle:zerg_10_vs_11
  - battle:protoss_20_vs_20
  - battle:terran_20_vs_20
  - battle:zerg_20_vs_20
  - battle:protoss_20_vs_23
  - battle:terran_20_vs_23
  - battle:zerg_20_vs_23
seeds: [0]
