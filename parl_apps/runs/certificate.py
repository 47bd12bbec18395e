"""The stored certificate. Fields that do not apply are null."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from parl_apps.errors import UserError
from parl_apps.runs.files import write_json
from parl_apps.runs.metrics import MetricsLog
from parl_apps.runs.migrations import CERTIFICATE_VERSION, current_certificate

CERTIFICATE_FILE = "certificate.json"
MAX_CERTIFICATE_BYTES = 256 * 1024 * 1024
Stop = Literal["time", "nodes", "interrupt"]
_Index = Annotated[int, Field(ge=0, lt=2**31)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Point(_Record):
    epsilon: float | None
    """`value` holds under every smaller perturbation. 0 stands for no attack, None for any."""
    value: float


class AttackPoint(_Record):
    epsilon: float
    value: float
    standard_error: float | None = None
    random_value: float | None = None
    """The score when as large a budget goes on random changes."""
    tactic: str | None = None
    """How an episode's budget was spent."""


class PlayedEpisode(_Record):
    seed: int
    actions: list[int]
    radii: list[float]
    """Of each action; 0 is an abstention."""
    certified_steps: int = 0
    """The confidence covers so many of the first radii. The rest are not certified."""


class Start(_Record):
    """One that `actions` searched. Only a safe one counts as won."""

    seed: int = Field(ge=0, lt=2**64)
    """The game's own."""
    outcome: Literal["safe", "lost", "unfinished"] = "unfinished"
    safe_within: int = -1
    """The largest budget with which the attacker was proved unable to win; -1 if there is none."""
    forced: list[tuple[_Index, _Index, _Index]] = []
    """The losing line: each forced action's step, agent and action, all counted from 0."""


class Result(_Record):
    """All that was proved at one sigma, which is 0 for `actions`."""

    sigma: float
    samples: int
    curves: dict[str, list[Point]]
    """By name, each by rising epsilon. The first is the headline."""
    statement: str = ""
    unattacked: float | None = None
    """Measured, not certified."""
    stopped_by: Stop | None = None
    q_range: tuple[float, float] | None = None
    """Part of the certified policy, which clips its Q values to it."""
    clipped_share: float | None = None
    steps: int | None = None
    abstentions: int | None = None
    """Those of the unattacked `steps` whose radius is 0."""
    mean_radius: float | None = None
    nodes: int | None = None
    samples_scored: int | None = None
    """Noisy copies that the search put through the network, over all of its `nodes`."""
    exact_below: float | None = None
    """How far a search that stopped after `nodes` states is exact; beyond, its curve is looser."""
    opening_steps: int | None = None
    """Where a search is exact at no size, the curve `opening_return` is about so many first steps."""
    attack: list[AttackPoint] = []
    episodes: list[PlayedEpisode] = []
    starts: list[Start] = []
    in_batches: bool | None = None
    """False where `actions` holds only for the policy that plays one episode at a time."""

    @property
    def curve(self) -> list[Point]:
        return next(iter(self.curves.values()))

    def certified_at(self, epsilon: float) -> float | None:
        """What the headline curve promises under perturbations of up to this size; None if nothing."""
        for point in self.curve:
            if point.epsilon is None or epsilon < point.epsilon or epsilon == 0:
                return point.value
        return None


class PolicyRecord(_Record):
    source: str
    task: str | None
    sha256: str
    code: dict[str, str] = {}
    """The user's classes that playing it imports."""
    file: str | None = None
    """The copy of its weights, beside the certificate."""
    places: list[Path] = Field(default=[], exclude=True)
    """Where weights of which there is no copy may be."""
    reading: dict[str, Any] = {}
    """The flags that another project's file was read with."""


class GameRecord(_Record):
    env: str
    title: str
    options: dict[str, Any]
    horizon: int
    random_steps: bool
    whole_episodes: bool = False
    """The claim is about whole episodes. One that outlasted the horizon counted as the lowest score."""


class ThreatModel(_Record):
    norm: str = "l2"
    units: str
    """Of both sigma and epsilon."""
    attacker: str
    policy: str
    covers: str


class Assumptions(_Record):
    """What the proofs need, beyond what holds by construction."""

    tested: list[str]
    """A test can find a fault, but not rule one out."""
    assumed: list[str]


class Certificate(_Record):
    format_version: int = CERTIFICATE_VERSION
    method: Literal["lore", "loact", "gre", "actions"]
    statement: str
    budget: int | None = None
    """The most actions that the attacker forces in an episode."""
    certified_win_rate: float | None = None
    """Against every such attacker."""
    confidence: float
    """That every curve of every sigma is true, all at once."""
    measure: str
    """What the curves' values are."""
    score_range: tuple[float, float] | None = None
    policy: PolicyRecord
    game: GameRecord
    threat_model: ThreatModel
    assumptions: Assumptions | None = None
    bound: str
    smoothing: Literal["mean", "vote", "one_sample", "none"]
    seed: int
    results: list[Result] = Field(min_length=1)
    interrupted: bool = False
    folder: Path = Field(default=Path(), exclude=True)
    """Where it is stored."""

    @property
    def stated(self) -> Result:
        """The result that `statement` is about."""
        return next((one for one in self.results if one.statement == self.statement), self.results[0])

    def save(self) -> None:
        write_json(self.folder / CERTIFICATE_FILE, self.model_dump(mode="json"))
        shown = {"method": self.method, "env": self.game.env, "confidence": self.confidence}
        log = MetricsLog(self.folder, shown, axis="epsilon_millionths")
        for result in self.results:
            for name, points in {**result.curves, "attacked": result.attack}.items():
                for point in points:  # type: ignore[attr-defined]
                    if point.epsilon is not None:
                        tag = f"{name}/sigma_{result.sigma:g}"
                        log.write({"epsilon_millionths": int(point.epsilon * 1e6), tag: point.value})


def read_certificate(path: str | Path) -> Certificate:
    """Open a stored certificate, given its file or its folder."""
    path = Path(path)
    path = path / CERTIFICATE_FILE if path.is_dir() else path
    try:
        if path.stat().st_size > MAX_CERTIFICATE_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_CERTIFICATE_BYTES // 2**20} MiB")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict) or "format_version" not in content:
        raise UserError(f"{path} is not a certificate: it has no format_version")
    try:
        return Certificate.model_validate({**current_certificate(content, path), "folder": path.parent})
    except (LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a certificate: it lacks or misplaces a part ({error})") from None
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UserError(f"{path} is not a certificate: {where}: {problem['msg']}") from None
