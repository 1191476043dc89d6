"""Refusing outputs that would destroy something."""

import os
from collections.abc import Iterable
from pathlib import Path

from pointtta_ros.errors import InputError
from pointtta_ros.io.bag_reader import journals_of, storage_files
from pointtta_ros.io.files import SCRATCH_PREFIX


def check_targets(targets: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuses before any work is done. Inputs are never replaced, nor is a folder that holds more than a bag."""
    protected, seen = [each.resolve() for each in inputs], set()
    for target in targets:
        if target.resolve() in seen:
            raise InputError(f"two outputs would be written to {target}")
        seen.add(target.resolve())
        parents = target.absolute().parents
        folder = target if target.is_dir() else next(each for each in parents if each.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"cannot write {target}: {folder} is {'read-only' if folder.is_dir() else 'not a folder'}")
        if not (target.exists() or target.is_symlink()):
            continue
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise InputError(f"{target} is neither a file nor a folder; choose another output")
        if any(target.resolve() in (each, *each.parents) for each in protected):
            raise InputError(f"{target} is, or holds, an input; choose another output")
        contents = list(target.iterdir()) if target.is_dir() else []
        is_bag = (target / "metadata.yaml").exists()
        stored = [each for each in storage_files(target) if is_bag or each.stem == target.name]
        own = {"metadata.yaml", *(each.name for file in stored for each in (file, *journals_of(file)))}
        if others := [each for each in contents if each.name not in own and not each.name.startswith(SCRATCH_PREFIX)]:
            raise InputError(f"{target} holds {others[0].name}, so it is no bag to replace; choose another output")
        if not overwrite and (contents or not target.is_dir()):
            raise InputError(f"{target} exists; choose another output, or add --overwrite")
