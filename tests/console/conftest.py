import shutil

import pytest

CHROMIUM = shutil.which("chromium")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PERMISSIONS = ["clipboard-read", "clipboard-write"]
# A view looks at running work once a second, which tests need not wait for.
HURRY = "{ const wait = setTimeout; setTimeout = (then, ms) => wait(then, ms >= 1000 && ms < 3000 ? ms / 5 : ms); }"


# Playwright keeps an event loop running in this thread, so it must be gone before any async test.
@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as it:
        yield it


@pytest.fixture(scope="module")
def window(browser):
    """Tests can share it, as the console keeps nothing beyond a tab. An empty tab keeps it open."""
    context = browser.new_context(permissions=PERMISSIONS)
    context.add_init_script(HURRY)
    context.new_page()
    return context


@pytest.fixture
def visit(browser, window):
    """Opens a tab. With `key`, it already has that key. With `now`, it has a clock of its own, set to that time.

    The test fails if a script throws, the policy blocks anything, a request goes elsewhere, or `HTML` becomes
    an element.
    """
    own_windows, problems = [], []

    def open_page(served, path="/ui", key=None, now=None):
        if now:
            own_windows.append(browser.new_context())
            own_windows[-1].clock.install(time=now)
        page = (own_windows[-1] if now else window).new_page()
        own = (served.url, f"blob:{served.url}", "data:")
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        if key:
            page.add_init_script(f"sessionStorage['vertex-gateway.key'] ??= {key!r}")
        page.goto(served.url + path)
        return page

    yield open_page
    pages = [*window.pages[1:], *(page for each in own_windows for page in each.pages)]
    problems += [page.url for page in pages if page.locator("#hit, img[src=x], body script").count()]
    for each in [*pages, *own_windows]:
        each.close()
    assert not problems
