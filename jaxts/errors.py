"""The errors that a user can correct."""


class JaxtsError(Exception):
    """An error in a configuration, a file or a directory. The message names the cause and the remedy."""


def format_error(error: Exception) -> str:
    """Return `error` as one message for the user."""
    if isinstance(error, OSError):
        location = f"{error.filename}: " if error.filename else ""
        return f"{location}{error.strerror or error}. Check the path, its permissions and the disk."
    return str(error) if isinstance(error, JaxtsError) else f"{type(error).__name__}: {error}"
