"""A Mac that the test double plays, with its own folders. docs/testing.md lists the settings."""

import json
import os
import subprocess

FULL = bool(os.environ.get("ANNEAL_TEST_FULL"))
MACHINES = ["m1", "m4", "m5-macos27"]
ROUTES = {"A": "m4", "B": "no-route-a", "C": "no-route-a,no-route-b"}
# The machines have these off, but for m1's two and macOS 27's one.
DISPUTED = [
    "multi-weight-file",
    "loaded-program-limit",
    "program-weight-ceiling",
    "surface-too-small",
    "dense-rows",
    "mil-dialect",
    "fp32-io-cast",
    "matmul-portability",
    "dimension-limit",
    "blob-count-16",
    "concat-rejected",
    "op-argument-form",
    "int8-rejected",
]
QUIRKS = ["wide-rows", "no-attributes", "one-function", "stale-cache", "odd-types", "machine-wide-pool"]
PROFILES = [*MACHINES, ROUTES["B"], ROUTES["C"], *DISPUTED, *QUIRKS, "transient-compile-failure"]
ALIVE = ["objects", "surfaces", "pools", "programs", "handles"]


class Double:
    def __init__(self, build, folder):
        self.anneal, self.driver = build / "tests/anneal-double", build / "tests/drive_api-double"
        self.folder = folder
        (folder / "temporary").mkdir(parents=True)

    def variables(self, settings):
        return {
            "ANNEAL_DOUBLE": settings,
            "ANNEAL_DOUBLE_REPORT": str(self.folder / "report.json"),
            "ANNEAL_HOME": str(self.folder / "home"),
            "ANNEAL_ANE_LOCK": str(self.folder / "lock"),
            "TMPDIR": str(self.folder / "temporary"),
        }

    def environment(self, settings, **more):
        return os.environ | self.variables(settings) | more

    def call(self, settings, *arguments, status=0, **more):
        """The double itself ends with status 87 on a breach of its rules, or if anything is left alive."""
        command, environment = [self.anneal, *map(str, arguments)], self.environment(settings, **more)
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
        )
        assert done.returncode in (status if isinstance(status, tuple) else (status,)), (
            settings,
            done.stderr,
            done.stdout,
        )
        return done

    def run(self, settings, folder, prompt, *options, backend="ane", **more):
        arguments = ["run", folder, prompt, "--backend", backend, "--temperature=0", "--json", *options]
        return json.loads(self.call(settings, *arguments, **more).stdout)

    @property
    def counts(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def record(self):
        return json.loads((self.folder / "home/machine.json").read_text())

    def forget(self):
        (self.folder / "home/machine.json").unlink(missing_ok=True)

    def staged(self):
        return [*(self.folder / "temporary").iterdir(), *(self.folder / "home").glob("staging/*")]

    def is_clean(self):
        counts = self.counts
        return not self.staged() and not any(counts[name] for name in ALIVE)
