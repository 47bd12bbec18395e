extends: qmix-random-teams
