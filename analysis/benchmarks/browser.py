"""Opens a report's page in a Chromium that can reach no network."""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

PROGRAMS = ("chromium", "chromedriver")
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1100",
)


def chromium() -> webdriver.Chrome:
    browser, driver = map(shutil.which, PROGRAMS)
    if not browser or not driver:
        raise SystemExit(f"this needs {' and '.join(PROGRAMS)}")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in (*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])):  # as root it starts in no other way
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def load(browser: webdriver.Chrome, page: Path) -> float:
    """The milliseconds from asking for the page until all of it was drawn."""
    browser.get("about:blank")
    browser.get(page.absolute().as_uri())
    return float(WebDriverWait(browser, 60, 0.1).until(lambda _: browser.execute_script(_DRAWN)))


_DRAWN = "return document.body.dataset.drawn"
