# The battles that share each preset qmix-KIND. A preset's `agent` applies only with --stop-when-solved.
kiting: [2m_vs_1z, 2s_vs_1sc, 3s_vs_3z, 3s_vs_4z]
mixed: [MMM, 1c3s5z, so_many_baneling]
hard: [8m_vs_9m, 10m_vs_11m, 3s_vs_5z, 2c_vs_64zg, MMM2, corridor, 6h_vs_8z, 3s5z_vs_3s6z]
crowd: [25m, 27m_vs_30m, bane_vs_bane]
random-teams: [protoss_5_vs_5, terran_5_vs_5, zerg_5_vs_5]
