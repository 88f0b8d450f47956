import pytest

from thena_django.memory.readers import Size, read_file


@pytest.fixture
def passages(tmp_path):
    def read_content(name, content, length=800, **options):
        (path := tmp_path / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_file(path, Size(length), **options)

    return read_content


@pytest.fixture
def read(passages):
    return lambda *args, **options: [each.text for each in passages(*args, **options)]
