extends: qmix-mixed
steps: 3e6
