extends: qmix-mixed
