"""Opponents as a user writes them."""

import random

import numpy as np


class Moody:
    """Its every action hangs on all that it has seen in the episode, and on two global generators."""

    def reset(self):
        self.mood = 0.0

    def act(self, obs, mask):
        self.mood += float(obs.sum()) + random.random() + np.random.rand()
        return [np.flatnonzero(row)[int(self.mood * 1000) % row.sum()] for row in mask]


class Unseeded(Moody):
    def reset(self):
        self.mood = np.random.default_rng().random()


class Idle:
    def reset(self):
        pass

    def act(self, obs, mask):
        return mask.argmax(1)
