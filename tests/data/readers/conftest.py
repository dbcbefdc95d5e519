import pytest

from jaxts.data.readers import ReadOptions, read


@pytest.fixture
def read_text(tmp_path):
    """Return a function that writes text or bytes to a file, and reads it with the options given as keywords."""

    def read_content(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, ReadOptions(**options))

    return read_content
