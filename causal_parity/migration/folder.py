"""Write the output folder, and never lose a file of the user's.

`migration.json` lists each file that was written, with its SHA-256. Only a file that is still
exactly that is ever replaced or removed.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from pyimpl.errors import InputError

MANIFEST = "migration.json"
FORMAT = 1


def check(out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Refuse a folder that is in use, before the script runs."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. Name a folder to write to.")
    if not overwrite and out.exists() and any(out.iterdir()):
        raise InputError(
            f"{out} is not empty. Name another folder, or pass --overwrite (overwrite=True)."
        )
    _refuse_others_files(out, names, _written(out))


def write(out: Path, contents: Mapping[str, bytes]) -> list[str]:
    """Replace an earlier migration with these files. Return the new names of any edited ones."""
    earlier, backups = _written(out), []
    _refuse_others_files(out, contents, earlier)
    for name, digest in earlier.items():
        path = out / name
        if path.is_file() and _digest(path.read_bytes()) == digest:
            path.unlink()
        elif name in contents and (path.exists() or path.is_symlink()):
            numbered = (f"{name}.{k}.bak" for k in count(1))
            backups.append(next(other for other in numbered if not (out / other).exists()))
            path.rename(out / backups[-1])
    # The list comes first, so that a write that is cut short can be overwritten.
    listing = {"format": FORMAT, "files": {name: _digest(x) for name, x in contents.items()}}
    put(out, {MANIFEST: json.dumps(listing, indent=2).encode(), **contents})
    return backups


def put(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _written(out: Path) -> dict[str, str]:
    """The files of an earlier migration. A path that leaves the folder is none of them."""
    path = out / MANIFEST
    if not path.exists():
        return {}
    try:
        listing = json.loads(path.read_bytes())
        version, files = listing["format"], dict(listing["files"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not the list that migrate writes. Name another folder."
        ) from None
    if version != FORMAT:
        raise InputError(
            f"{path} has format {version!r}. Upgrade causal-parity, or name another folder."
        )
    return {
        name: x for name, x in files.items() if not Path(name).is_absolute() and ".." not in name
    }


def _refuse_others_files(out: Path, names: Iterable[str], earlier: Mapping[str, str]) -> None:
    for name in names:
        path = out / name
        in_the_way = path.parent if path.parent.is_file() else path
        if name not in earlier and (in_the_way.exists() or in_the_way.is_symlink()):
            raise InputError(
                f"{in_the_way} was not written by migrate, which will not replace it. "
                "Move it, or name another folder."
            )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
