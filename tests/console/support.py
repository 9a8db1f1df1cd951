"""Steps that the tests of several views share."""

import pytest

from tests.support.servers import wait_until

expect = pytest.importorskip("playwright.sync_api").expect

HTML = """<img src=x onerror="document.title='hit'"><script>document.title='hit'</script><b id="hit">&amp;</b>"""
PHONE = {"width": 360, "height": 740}
LAPTOP = {"width": 1280, "height": 800}
TIME = r"[A-Z][a-z]{2} \d+(, \d{4})?, \d+:\d\d\s[AP]M"


def use_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def sign_in(page, name):
    """For a key that is its caller's name."""
    use_key(page, name)
    expect(page.locator("#who")).to_have_text(name)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def saved(page, button, scope=None):
    with page.expect_download() as download:
        press(scope or page, button)
    return download.value.path().read_bytes()


def refresh(page):
    """As when the tab comes back into sight, which saves waiting for the next refresh."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def hold(page, pattern):
    """The next request that matches waits in the list, until the test sends it on."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    return held


def box_of(locator):
    """A live view may replace the element while it is measured, and it then has none."""
    return wait_until(locator.bounding_box)


def assert_fits(page, *in_sight):
    """At both widths and in both themes, nothing runs off the side, and these can be seen whole."""
    colours = set()
    for size, scheme in ((PHONE, "dark"), (LAPTOP, "light")):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
        for each in in_sight:
            box = box_of(page.locator(each).first)
            assert 0 <= box["x"] < box["x"] + box["width"] <= size["width"], each
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
