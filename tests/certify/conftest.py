import numpy as np
import pytest


@pytest.fixture
def linear_q(tmp_path):
    """Writes a network whose Q values are `weight_AO @ obs`, as relu(x) - relu(-x), and returns its path."""

    def write(weight_AO):
        weight_AO = np.float32(weight_AO)
        identity = np.eye(len(weight_AO), dtype=np.float32)
        arrays = {
            "0.weight": np.vstack([weight_AO, -weight_AO]),
            "2.weight": np.hstack([identity, -identity]),
        }
        biases = {name.replace("weight", "bias"): 0 * weight[:, 0] for name, weight in arrays.items()}
        np.savez(tmp_path / "linear.npz", **arrays, **biases)
        return tmp_path / "linear.npz"

    return write
