"""A real JupyterLab, driven in headless Chromium. The browser can reach nothing but loopback."""

import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.helpers import free_port, is_listening, wait_until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
expect.set_options(timeout=30_000)


@contextmanager
def browser_page(width=1100, height=1500):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(30_000)
        yield page
        browser.close()


@contextmanager
def jupyter_lab(folder, scratch):
    """The address of a server whose root is `folder`."""
    port, token = free_port(), secrets.token_hex(8)
    places = {name: str(scratch / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", f"--port={port}", "--ip=127.0.0.1"]
    command += [f"--IdentityProvider.token={token}", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | places, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(lambda: is_listening(port), 90)
            yield f"http://127.0.0.1:{port}/lab/tree/{{}}?token={token}"
        finally:
            server.terminate()


class Lab:
    def __init__(self, page, address, folder):
        self.page, self.address, self.folder = page, address, folder

    def create(self, name, *sources):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / name)
        self.open(name)

    def open(self, name):
        self.page.goto(self.address.format(name))
        self.wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        self.page.add_style_tag(content=".Toastify { display: none }")

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'")

    def do(self, command, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [command, arguments])

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def select(self, index):
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)

    def run(self, index, source=None):
        self.select(index)
        if source is not None:
            self.page.evaluate(
                "text => jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(text)", source
            )
        self.do("notebook:run-cell")

    def finished(self, index):
        expect(self.cell(index).locator(".jp-InputPrompt")).to_contain_text(re.compile(r"\d"))

    def answer(self, text):
        field = self.page.locator(".jp-Stdin-input")
        field.fill(text)
        field.press("Enter")

    def restart(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self.wait_for_kernel()
        self.page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
