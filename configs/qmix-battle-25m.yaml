extends: qmix-crowd
