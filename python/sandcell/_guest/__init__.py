"""The code that runs in the template and its cells.

It is loaded as `_sandcell._guest`, so that it needs neither the public package nor its
dependencies. Imports are relative. A template loads all of it, since a cell may be unable to read
these files. A template for one cell would only keep that cell waiting, so it leaves out what few
scripts need, and lets its cell read them. The rest imports neither `typing` nor `re`, which would
double its time to load; hence `TYPE_CHECKING = False`.

Nothing here enforces anything. A script can replace all of it, and gains nothing by that.
"""

import os

# The folder of the whole package, with a slash. A script's tracebacks show nothing from there.
OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
