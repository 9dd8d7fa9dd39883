"""Names of time zones."""

import re
import sys
from datetime import tzinfo

from ._forms import exactly, require

# ZoneInfo treats a name as a path, then as a module under `tzdata`; pandas reads any file named
# after "dateutil/". So the folders are those of the IANA database, and no others.
_NAME = (
    r"(?:(?:Africa|America(?:/Argentina|/Indiana|/Kentucky|/North_Dakota)?|Antarctica|Arctic|Asia"
    r"|Atlantic|Australia|Brazil|Canada|Chile|Etc|Europe|Indian|Mexico|Pacific|US)/)?"
    r"[A-Z][A-Za-z0-9_+-]{0,31}"
)


def name_of(zone: tzinfo) -> str | None:
    """The IANA name of a zone from zoneinfo, pytz or dateutil, if it has one."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if (dateutil := sys.modules.get("dateutil.tz")) and isinstance(zone, dateutil.tzfile):
        name = name or getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    return name if isinstance(name, str) and re.fullmatch(_NAME, name) else None


def load(name: object) -> tzinfo:
    from zoneinfo import ZoneInfo

    key = exactly(str, name)
    require(re.fullmatch(_NAME, key), "not the name of a time zone")
    return ZoneInfo(key)
