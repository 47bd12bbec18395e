extends: qmix-hard
