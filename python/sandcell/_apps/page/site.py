"""The store that the page shows, and what is done if its file is deleted or replaced."""

import os
import threading

from sandcell._apps.page.approvals import Approvals
from sandcell._apps.page.review_views import ReviewViews
from sandcell._apps.page.views import Record, Views
from sandcell._base.errors import StoreError
from sandcell._records.store import Store


class Site:
    def __init__(self, store: Store, approvals: Approvals) -> None:
        self.path, self.approvals = store._native.url or os.path.abspath(store._path), approvals
        self._lock = threading.Lock()
        self._show(store)

    def _show(self, store: Store) -> None:
        self.store, self.views = store, Views(store)
        self.review = ReviewViews(store, self.approvals)
        self._file, self._index = self._identities()

    def _identities(self) -> tuple[int | None, int | None]:
        """Those of the file and of its log's index. No new file takes either while it is open."""
        if self.store._native.url:
            return None, None
        path = os.path.realpath(self.path)
        return _identity(path), _identity(f"{path}-shm")

    def follow(self) -> None:
        """Make sure that the store is still the file at its path. An open file outlasts its name,
        so the page would otherwise show, and decide, what nobody else can see."""
        with self._lock:
            file, index = self._identities()
            if file == self._file:
                self._index = index
                return
            if file is None:
                raise StoreError(f"The store {self.path} has been deleted or moved.")
            # SQLite would read the new file through the old one's log.
            if index is not None and index == self._index:
                raise StoreError(
                    f"The store {self.path} has been replaced while it was open. "
                    "Stop whatever has it open, and start the page again."
                )
            store = Store(self.path)
            self.approvals.use_store(store)
            self._show(store)

    def pulse(self) -> Record:
        self.approvals.resume()
        # The file's number tells the page to start afresh. It may be too long for JavaScript.
        return self.views.pulse() | {"file": str(self._file)}


def _identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None
