"""A user's own `parl.Model` in place of a task's stock one."""

from parl_apps import user_code
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.settings import TrainSettings


def own_model(settings: TrainSettings, spec: EnvSpec, needs: tuple[str, ...] = ()) -> parl.Model | None:
    """None unless the settings name one. `needs` lists the attributes that the task will use."""
    if settings.model is None:
        return None
    build = user_code.find(settings.model, parl.Model)
    paddle.seed(settings.seed)
    model = build(spec)
    if not isinstance(model, parl.Model):
        raise UserError(f"model {settings.model} must give a parl.Model, not a {type(model).__name__}")
    if missing := [name for name in needs if not hasattr(model, name)]:
        raise UserError(
            f"model {settings.model} lacks {', '.join(missing)}; docs/python.md lists what it needs"
        )
    return model
