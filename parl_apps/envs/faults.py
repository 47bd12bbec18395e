"""What goes wrong inside a game that is not ours, and how it is put into words."""

import reprlib
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parl_apps.errors import RunError, UserError

_MAX_CHARACTERS = 400
_NOT_THEIRS = ("<", str(Path(__file__).parents[1]), *map(sysconfig.get_path, ("stdlib", "purelib")))


class GameError(RunError):
    """A game, or a player in it, broke its interface. To try again would only hide that."""


class SidesError(UserError):
    """Agents whose sides nobody had named were paid differently."""


class BadValueError(Exception):
    """Completes the sentence "The game gave ...". Whoever knows the game and the step makes it whole."""


def shown(value: object) -> str:
    """Short, and on one line."""
    return " ".join(reprlib.repr(value).split())


def what_it_did(error: BaseException) -> str:
    """Follows a game's name. An exception comes with its place, so that no traceback is needed."""
    if isinstance(error, BadValueError):
        return f"gave {error}"
    frames = traceback.extract_tb(error.__traceback__)
    # The user's own line says more than one deep inside a library.
    frame = next(
        (frame for frame in reversed(frames) if not frame.filename.startswith(_NOT_THEIRS)), frames[-1]
    )
    place = f"{Path(frame.filename).name} line {frame.lineno}, in {frame.name}"
    if isinstance(error, SyntaxError):
        return f"raised SyntaxError: {error}"
    if isinstance(error, SystemExit):
        return f"called exit({error.code!r}) ({place})"
    message = " ".join(str(error).split())[:_MAX_CHARACTERS]
    return f"raised {type(error).__name__}{': ' * bool(message)}{message} ({place})"


def is_the_game_s(error: BaseException) -> bool:
    """Anything but a request to stop, or an error that is already worded for the user."""
    return not isinstance(error, (KeyboardInterrupt, UserError, RunError))


@contextmanager
def blaming(game: str, when: str, kind: type[Exception] = GameError) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not is_the_game_s(error):
            raise
        raise kind(f"{when}, {game} {what_it_did(error)}") from error
