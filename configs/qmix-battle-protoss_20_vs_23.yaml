extends: qmix-random-crowds
