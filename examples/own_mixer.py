"""A mixer of your own. In this folder: parl-apps qmix --mixer own_mixer:AttentionMixer --heads 2"""

from parl_apps import api
from parl_apps.api import paddle, parl

nn = paddle.nn


class AttentionMixer(parl.Model):
    """Each head shares its attention among the agents, as the state tells it to; no weight is negative."""

    class Settings(api.Settings):
        heads: int = 4
        """Weighted sums of the agents' values."""

    def __init__(self, spec: api.EnvSpec, settings: Settings) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(spec.state_size, 64), nn.ReLU())
        self.attention = nn.Linear(64, settings.heads * spec.n_agents)
        self.gain, self.bias = nn.Linear(64, settings.heads), nn.Linear(64, 1)

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        features = self.features(state_RS)
        share_RHN = nn.functional.softmax(self.attention(features).reshape([len(q_RN), -1, q_RN.shape[1]]))
        self.metrics = {"largest_share": share_RHN.detach().max(axis=2).mean()}
        head_RH = paddle.bmm(share_RHN, q_RN.unsqueeze(2)).squeeze(2)
        return (self.gain(features).abs() * head_RH).sum(axis=1, keepdim=True) + self.bias(features)
