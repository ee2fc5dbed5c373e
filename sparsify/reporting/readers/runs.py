"""How a run in a log began and ended. A crash or a Python script prints no banner, so its last errors decide."""

import re
from dataclasses import dataclass
from pathlib import PureWindowsPath

_ERROR = re.compile(r"(?:\[[EF!]\] (?:\[TRT\] )?|\[TensorRT\] (?:INTERNAL )?ERROR: )(.{1,400})")
_CRASH = re.compile(
    r"Assertion [`'].{0,300}' failed|Segmentation fault|core dumped|terminate called|Cuda failure|"
    r"^\s*(?:Killed|Aborted)\s*$|: line \d+: +\d+ (?:Killed|Aborted)|^[\w.]*(?:Error|Exception): "
)
_NO_ENGINE = re.compile(r"ModelImporter|[Ff]ailed to parse|not parse|Could not find any impl|buildSerializedNetwork")
_BUILT = re.compile(r"Engine built in|Finished engine building")
_LONGEST_COMMAND = 200


@dataclass
class Run:
    banner: str | None = None  # trtexec's first line
    has_ended: bool = False  # with trtexec's last line
    is_built: bool = False
    _has_failed: bool = False
    _error: str | None = None  # the first since TensorRT last went on
    _went_on: bool = False

    def take(self, line: str) -> None:
        if self.has_ended:
            return
        if "&&&& PASSED" in line or "&&&& FAILED" in line:
            self.has_ended, self._has_failed = True, "&&&& FAILED" in line
            self.is_built |= not self._has_failed
        # In trtexec, generation also completes for each profile, and for a calibration.
        elif _BUILT.search(line) or (self.banner is None and "Engine generation completed" in line):
            self.is_built = self._went_on = True
        elif self._error is None or self._went_on:
            error = _ERROR.search(line)
            if error or ("[W] " not in line and _CRASH.search(line[:2000])):
                self._error, self._went_on = (error[1] if error else line[:400]).strip(), False

    def go_on(self) -> None:
        """TensorRT logs some errors, as of one tactic, and goes on."""
        self._went_on = True

    @property
    def failure(self) -> str | None:
        if self.has_ended:
            return (self._error or "trtexec ended with FAILED") if self._has_failed else None
        if self._error is None or self._went_on:
            return None
        # What a script gets wrong after its build is no fault of the engine.
        return self._error if self.banner or not self.is_built or _NO_ENGINE.search(self._error) else None

    @property
    def is_cut(self) -> bool:
        return self.has_ended != bool(self.banner)

    @property
    def command(self) -> str:
        command = (self.banner or "").partition(" # ")[2].strip()
        return command if len(command) <= _LONGEST_COMMAND else command[:_LONGEST_COMMAND] + "..."

    def plan(self, verb: str) -> tuple[str, ...] | None:
        """The parts of the path that it was to `load` or to `save`."""
        found = re.search(rf"--{verb}Engine=(\S+)", self.banner or "")
        return PureWindowsPath(found[1]).parts if found else None

    def goes_on_from(self, earlier: "Run") -> bool:
        """Whether it loads the plan of the run before. One path may be relative, and a script names none."""
        loaded, known = self.plan("load"), earlier.plan("load") or earlier.plan("save")
        if loaded and known:
            return loaded[-len(known) :] == known[-len(loaded) :]
        return bool(loaded) and earlier.banner is None
