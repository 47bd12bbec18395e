extends: ppo-smac
