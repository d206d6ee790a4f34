"""Generated folders, kept under build/fixtures until their recipe changes."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "build" / "fixtures"


def cached(name: str, recipe: list[object], write: Callable[[Path], object]) -> Path:
    """The folder that `write` fills. A path in `recipe` stands for that file's content. Tests must not change it."""
    digest = hashlib.sha256()
    for item in recipe:
        digest.update(item.read_bytes() if isinstance(item, Path) else repr(item).encode())
    folder = FIXTURES / f"{name}-{digest.hexdigest()[:12]}"
    if not folder.is_dir():
        FIXTURES.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FIXTURES, prefix=".partial-") as scratch:
            partial = Path(scratch) / name
            partial.mkdir()
            write(partial)
            try:
                partial.rename(folder)
            except OSError:
                if not folder.is_dir():  # otherwise another test process finished first
                    raise
    return folder
