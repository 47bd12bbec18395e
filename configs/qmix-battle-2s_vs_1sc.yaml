extends: qmix-kiting
