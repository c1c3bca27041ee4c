import sys

from qcompiler.cli.main import main

sys.exit(main())
