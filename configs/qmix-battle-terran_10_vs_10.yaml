extends: qmix-random-squads
