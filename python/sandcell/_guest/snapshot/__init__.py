"""Saves a session's variables as parts, and loads them in another cell.

Each variable is a pickle of its own, so that one which fails or changes leaves the others as they
are. An object that several variables reach is stored with the first, and the others borrow it.

- `saving` and `loading` go through the variables, and `layout` is the stored format.
- `pickler` keeps aliases, and `salvage` finds what others borrowed from a variable that is lost.
- `memory` keeps a save within the cell's limit, and `cycles` loads graphs of hashed objects.
- `functions`, `classes`, `arrays`, `sets` and `objects` each store what `pickle` alone cannot.
- `provided` names what the host gives again, and `settings` is what scripts set in libraries.
- `figures` keeps which figures have been shown.
- `history` reads the scripts that have run, for the source of functions and for a name's line.
"""

from .loading import load
from .saving import Writer, save

__all__ = ["Writer", "load", "save"]
