"""Word documents that scripts read and prepare edits to, and that only a reviewer can change."""

from sandcell._records.documents import Document, Edit

__all__ = ["Document", "Edit"]
