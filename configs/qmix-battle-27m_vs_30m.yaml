extends: qmix-crowd
steps: 3e6
