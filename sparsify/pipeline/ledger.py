"""Remembers what each stage of a run was made from, so that a finished stage is neither redone nor stale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sparsify.core.digests import digest
from sparsify.core.errors import InputError
from sparsify.core.manifest import MANIFEST_NAME, damaged_manifest, read_manifest, write_manifest
from sparsify.core.outputs import staged_files
from sparsify.core.progress import log


class Ledger:
    def __init__(self, folder: Path, source: str, options: dict[str, Any], force: bool) -> None:
        self._path = folder / MANIFEST_NAME
        self._source, self._options, self._force = source, options, force
        self.reused: list[str] = []
        self.stages: dict[str, dict[str, Any]] = {}
        if self._path.is_file():
            manifest = read_manifest(self._path)
            if manifest["kind"] != "run":
                raise InputError(f"{folder} is the output of `{manifest['kind']}`, not of a run.", "Choose another.")
            try:
                self.stages = {name: _checked(stage) for name, stage in manifest["stages"].items()}
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise damaged_manifest(self._path, error) from error

    def ensure(
        self,
        name: str,
        inputs: dict[str, Any],
        files: Callable[[], Sequence[Path]],
        make: Callable[[], object],
        defaults: dict[str, Any],
    ) -> str | None:
        """Call `make` unless the stage's files already come from these inputs. Returns their digest.

        A record from before an option existed was made with its value in `defaults`.
        """
        present = digest(files())
        record = self.stages.setdefault(name, {"inputs": {}})
        made_from = defaults | record["inputs"]
        if present is not None and (made_from, record.get("digest")) == (inputs, present):
            log.info("The %s stage is already done.", name)
            self.reused.append(name)
            self._record(name, {"inputs": inputs, "digest": present})
            return present
        started, resuming = record.get("started"), False
        if started and defaults | started["inputs"] == inputs:
            # After a kill, new files may be the stage's own or may not, so they are made again.
            resuming = present == started["replacing"] or not started["stopped"]
        if present is not None and not (self._force or resuming):
            raise self._stale(name, record, [key for key in inputs if made_from.get(key) != inputs[key]])
        return self.redo(name, inputs, files, make, replacing=present)

    def redo(
        self,
        name: str,
        inputs: dict[str, Any],
        files: Callable[[], Sequence[Path]],
        make: Callable[[], object],
        replacing: str | None,
    ) -> str | None:
        """`replacing` is the digest of the stage's files as they are now."""
        before, started = self.stages[name], {"inputs": inputs, "replacing": replacing, "stopped": False}
        self._record(name, before | {"started": started})
        try:
            make()
        except BaseException:
            with suppress(OSError):  # on a full disk, it stays as after a kill
                # Outputs appear whole, so new files mean that the stage had finished.
                if (made := digest(files())) not in (None, replacing):
                    self._record(name, {"inputs": inputs, "digest": made})
                else:
                    self._record(name, before | {"started": started | {"stopped": True}})
            raise
        self._record(name, {"inputs": inputs, "digest": (made := digest(files()))})
        return made

    def discard_if_stale(self, name: str, inputs: dict[str, Any], file: Path) -> None:
        """For a stage that the recipe no longer has, whose output would describe files that are gone."""
        if name in self.stages and not inputs.items() <= self.stages[name]["inputs"].items():
            file.unlink(missing_ok=True)

    def _stale(self, name: str, record: dict[str, Any], changed: list[str]) -> InputError:
        why = f"was made with a different {' and '.join(changed)}" if changed else "was changed after it was made"
        why = why if record.get("digest") else "was not made by this run"
        return InputError(
            f"The output of the {name} stage in {self._path.parent} {why}.",
            "Pass --force to redo the stages that are out of date, or choose another folder with -o.",
        )

    def _record(self, name: str, record: dict[str, Any]) -> None:
        self.stages[name] = record
        with staged_files(self._path) as folder:
            write_manifest(
                folder / MANIFEST_NAME,
                "run",
                source=self._source,
                options=self._options,
                libraries=(),
                stages=self.stages,
            )


def _checked(stage: Any) -> dict[str, Any]:
    record = {"inputs": dict(stage["inputs"]), "digest": stage.get("digest")}
    if started := stage.get("started"):
        stopped = bool(started.get("stopped"))
        record["started"] = {"inputs": dict(started["inputs"]), "replacing": started["replacing"], "stopped": stopped}
    return record
