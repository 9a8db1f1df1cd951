import shutil

import pytest

CHROMIUM = shutil.which("chromium")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Playwright keeps an event loop running in this thread, so it must be gone before any async test.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as it:
        yield it


@pytest.fixture
def visit(browser):
    """Opens a page. With `key`, the tab already has that key.

    The test fails if a script throws, the policy blocks anything, a request goes elsewhere, or `HTML` becomes
    an element.
    """
    contexts, problems = [], []

    def open_page(served, path="/ui", key=None, **options):
        contexts.append(browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options))
        page = contexts[-1].new_page()
        own = (served.url, f"blob:{served.url}", "data:")
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        if key:
            page.add_init_script(f"sessionStorage['vertex-gateway.key'] ??= {key!r}")
        page.goto(served.url + path)
        return page

    yield open_page
    for context in contexts:
        problems += [page.url for page in context.pages if page.locator("#hit, img[src=x], body script").count()]
        context.close()
    assert not problems
