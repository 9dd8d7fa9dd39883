"""The code that runs in the template and its cells.

It is loaded as `_sandcell._guest`, so that it needs neither the public package nor its
dependencies. Imports are relative, and the template makes them all, since a cell cannot read
these files.

Start at `boot`, which becomes the keeper; `template` prepares the interpreter; `cell` is the life
of one fork; `runs` and `runner` handle each script. The packages each adapt one part of Python
to a cell.

Nothing here enforces anything. A script can replace all of it, and gains nothing by that.
"""

import os

# It ends in a slash. Frames from files beneath it are left out of a script's tracebacks.
PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"
