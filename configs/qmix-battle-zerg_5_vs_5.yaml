extends: qmix-random-teams
steps: 1.2e7
lr_anneal_steps: 1.2e7
