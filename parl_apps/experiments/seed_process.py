"""The process that trains one seed of an experiment. It reads its job from standard input."""

import logging
import pickle
import sys

from parl_apps.errors import RunError, UserError
from parl_apps.report.pictures import add_pictures
from parl_apps.training.launch import Launch
from parl_apps.training.train import resume


def main() -> int:
    # The settings come along only for the sake of any user's code that they name.
    folder, _, options = pickle.load(sys.stdin.buffer)
    logging.basicConfig(format=f"warning: {folder.name}: %(message)s")
    launch = Launch(options.pop("cluster"), options.pop("key_file"))
    try:
        add_pictures(resume(folder, launch=launch, **options))
    except (UserError, RunError, OSError) as error:
        print(f"error: {folder.name}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
