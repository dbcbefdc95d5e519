"""The files of a pretrained model, in a directory or on the Hugging Face hub."""

import hashlib
from contextlib import suppress
from pathlib import Path

from jaxts.errors import JaxtsError
from jaxts.runtime.paths import get_local_cache_directory

# A file of at most this size is hashed on every use.
_MAX_UNCACHED_HASH_BYTES = 1 << 24


def fetch_model_file(name: str, filename: str, revision: str | None = None) -> Path:
    """Return the local path of `filename` in the directory `name`, or in that model's `revision` on the hub.

    Raises:
        JaxtsError: If the file is absent and cannot be downloaded.
    """
    directory = Path(name).expanduser()
    if directory.is_dir():
        if not (directory / filename).is_file():
            raise JaxtsError(f"{directory} has no {filename}. Save the model and any tokenizer with save_pretrained.")
        return directory / filename
    if name.startswith(("/", ".", "~")):
        raise JaxtsError(f"There is no directory {name}. Name a model's directory, or its name on the hub.")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached_path = try_to_load_from_cache(name, filename, revision=revision)
        return Path(cached_path if isinstance(cached_path, str) else hf_hub_download(name, filename, revision=revision))
    except Exception as error:  # The errors of the hub, its HTTP client and the disk have no common base.
        raise JaxtsError(
            f"Could not get {filename} of '{name}' from the Hugging Face hub ({type(error).__name__}). Check the name "
            "and the network, or name a directory with config.json, model.safetensors and any tokenizer.json."
        ) from error


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`. That of a large file is cached until the file is modified."""
    status = path.stat()
    identity = (str(path.resolve()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cache_path = get_local_cache_directory() / "digests" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        cached_digest = bytes.fromhex(cache_path.read_text())
        if len(cached_digest) == hashlib.sha256().digest_size:
            return cached_digest.hex()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if status.st_size > _MAX_UNCACHED_HASH_BYTES:
        with suppress(OSError):
            cache_path.parent.mkdir(parents=True, exist_ok=True)
            cache_path.write_text(digest)
    return digest
