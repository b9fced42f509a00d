"""python -m culprit.torch script.py ARGS"""

import sys

from ._eager._command import main

sys.exit(main(sys.argv[1:]))
