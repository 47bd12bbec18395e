import sys

from parl_apps.cli.main import main

sys.exit(main())
