"""Headless Chromium for pages on disk. It downloads nothing and reports to nobody."""

import base64
import contextlib
import io
import json
import os
from unittest import mock

import numpy as np
from harness import wait_for
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,1400",
]


@contextlib.contextmanager
def chromium(profile, browser, its_driver):
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with mock.patch.dict(os.environ, SE_AVOID_STATS="true", SE_OFFLINE="true"):
        driver = webdriver.Chrome(options, webdriver.ChromeService(its_driver))
    with driver:
        yield driver


class Page:
    """An open file. Elements are named by CSS selectors."""

    def __init__(self, driver, path):
        self.driver = driver
        self.url = path.as_uri()
        # Reading a log empties it of what earlier pages did.
        driver.get("about:blank")
        self.complaints()
        self.requests()
        driver.get(self.url)
        self.settle()

    def settle(self):
        wait_for(lambda: not self.all("[aria-busy=true]"))

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Includes what is scrolled out of sight."""
        script = "return [...document.querySelectorAll(arguments[0])].map(element => element.textContent)"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def click(self, selector):
        element = self.one(selector)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center', inline: 'center'})", element)
        element.click()
        self.settle()

    def press(self, selector, key):
        self.one(selector).send_keys(key)
        self.settle()

    def pixels(self, selector):
        """A canvas as rows of RGB."""
        url = self.driver.execute_script("return arguments[0].toDataURL()", self.one(selector))
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))

    def complaints(self):
        """The console's messages, which include exceptions and whatever the security policy blocked."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        """The addresses that the page asked for, other than its own and inline data."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        urls = [request["request"]["url"] for request in sent if request["documentURL"] == self.url]
        return [url for url in urls if url != self.url and not url.startswith("data:")]
