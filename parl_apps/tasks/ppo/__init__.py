"""PPO (Schulman et al., 2017) for one agent or many: MAPPO and IPPO (Yu et al., 2022), HAPPO and MAT."""
