"""Real headless Chromium, for the tests and the benchmark of the web pages."""

import shutil

BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def launch_chromium(driver):
    return driver.chromium.launch(executable_path=find_chromium(), args=BROWSER_FLAGS)
