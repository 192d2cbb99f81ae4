"""Headless Chromium for reports on disk and for the viewer. It downloads nothing and reports to nobody."""

import base64
import contextlib
import io
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from harness import wait_for
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1366,768",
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
    """An open page. Elements are named by CSS selectors."""

    def __init__(self, driver, url):
        self.driver = driver
        self.url = url.partition("#")[0]
        # Reading a log empties it of what earlier pages did.
        driver.get("about:blank")
        self.complaints()
        self.requests()
        driver.get(url)
        self.settle()

    def settle(self):
        wait_for(lambda: not self.all("[aria-busy=true]"))

    def reload(self):
        wait_for(lambda: self.driver.execute_script("return location.hash.slice(1) === view.link({}).slice(1)"))
        self.driver.refresh()
        self.settle()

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

    def type(self, *keys):
        """Presses keys wherever the focus is. A modifier is held from its place on."""
        for key in keys:
            self.driver.switch_to.active_element.send_keys(key)
            self.settle()

    def fill(self, selector, text):
        """Replaces a field's text, and confirms it."""
        self.press(selector, f"{Keys.CONTROL}a{Keys.NULL}{text or Keys.DELETE}{Keys.ENTER}")

    def choose(self, selector, value):
        Select(self.one(selector)).select_by_value(value)
        self.settle()

    def point(self, selector, x, y):
        """Actions that begin with the pointer at a place in an element, from its top left corner."""
        script = """arguments[0].scrollIntoView({block: 'nearest'});
            const {left, top} = arguments[0].getBoundingClientRect(); return [left, top]"""
        left, top = self.driver.execute_script(script, self.one(selector))
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(left + x), round(top + y))
        actions.w3c_actions.key_action.pause()
        return actions

    def download(self, selector):
        """The name and the content of the file that a click saves."""
        with tempfile.TemporaryDirectory() as folder:
            self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": folder})
            self.click(selector)
            (file,) = wait_for(lambda: [file for file in Path(folder).glob("*-v*") if file.suffix != ".crdownload"])
            return file.name, wait_for(file.read_bytes)

    def pixels(self, selector):
        """A canvas as rows of RGB."""
        url = self.driver.execute_script("return arguments[0].toDataURL()", self.one(selector))
        return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))

    def complaints(self):
        """The console's messages, which include exceptions and whatever the security policy blocked."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        """The addresses that the page asked for, other than its own, its server's and inline data."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
        urls = [request["request"]["url"] for request in sent if request["documentURL"].startswith(self.url)]
        own = (self.url, "data:", "blob:", f"{self.url.partition('/?')[0]}/api/")
        return [url for url in urls if not url.startswith(own)]
