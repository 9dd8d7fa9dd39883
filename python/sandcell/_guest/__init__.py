"""The code that runs in the template and its cells.

It is loaded as `_sandcell._guest`, so that it needs neither the public package nor its
dependencies, and all at once, since a cell cannot read these files. Imports are relative.

Nothing here enforces anything. A script can replace all of it, and gains nothing by that.
"""
