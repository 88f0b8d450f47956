from django.core.files.storage import storages
from django.db import models
from django.db.models import Q


class StoredFile(models.Model):
    """A file in one of Django's `STORAGES`.

    The row is committed before the file is written and deleted after the file is, so no crash
    leaves a file that nothing records. A row with no attachment is a file to remove.
    """

    attachment = models.OneToOneField(
        "Attachment", models.SET_NULL, null=True, blank=True, related_name="stored_file"
    )
    #: The alias in `STORAGES`, which `FILE_STORAGE` may since have ceased to name.
    storage = models.TextField()
    path = models.TextField()
    #: Not removed before then: it is still being written, or a removal has just been tried.
    kept_until = models.DateTimeField()
    #: Its removal has begun.
    is_abandoned = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["kept_until"], condition=Q(attachment=None), name="thena_storedfile_unused"
            )
        ]

    def __str__(self) -> str:
        return f"{self.storage}: {self.pk}"


def read_from_storage(alias: str, path: str, size: int) -> bytes:
    with storages[alias].open(path, "rb") as file:
        content: bytes = file.read(size + 1)
    if len(content) != size:
        raise FileNotFoundError(f"The storage {alias!r} no longer has the file as it was written.")
    return content
