"""What the tests that drive a browser share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def aside(work, *arguments, **options):
    """Playwright's event loop holds this thread."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work, *arguments, **options).result()


@contextmanager
def watched_page(browser, **options):
    """It fails the test if a script throws, or if anything is asked of another host."""
    with browser.new_context(**options) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda it: "//127.0.0.1:" in it.url or problems.append(it.url))
        yield page
        assert problems == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)
