from pathlib import Path

from django.core.files.storage import FileSystemStorage

from thena_django import File, Image

PNG, JPEG, PDF = b"\x89PNG\r\n\x1a\n private png", b"\xff\xd8\xff private jpeg", b"%PDF-1.7 private"
PHOTO, EXAM = Image("image/png", PNG, "rash.png"), File("application/pdf", PDF, "exam.pdf")


def photo(name, size=0):
    return Image("image/png", PNG.ljust(size, b"."), name)


def parts(request):
    """Every image and file of a request, in order."""
    return [part for each in request.messages for part in (*each.images, *each.files)]


def note(name):
    return f'[The file "{name}", which you cannot see]'


class Vault(FileSystemStorage):
    """A storage whose operations a test can hold or break, through `before` and `after_save`."""

    def __init__(self, **options):
        super().__init__(**options)
        self.before = {}
        self.after_save = lambda: None

    def held(self):
        return sorted(p.read_bytes() for p in Path(self.location).rglob("*") if p.is_file())

    def _open(self, name, mode="rb"):
        self.before.get("open", bool)()
        return super()._open(name, mode)

    def _save(self, name, content):
        self.before.get("save", bool)()
        saved = super()._save(name, content)
        self.after_save()
        return saved

    def delete(self, name):
        self.before.get("delete", bool)()
        super().delete(name)


def be_down():
    raise ConnectionError("The storage is away.")
