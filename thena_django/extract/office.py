"""Opens the ZIP archive that a Word or Excel file is."""

import io
from zipfile import ZipFile

from .content import Refusal

MAX_UNPACKED_BYTES = 200 * 1024 * 1024
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def open_archive(data: bytes) -> ZipFile:
    if data.startswith(_COMPOUND_FILE):
        is_encrypted = "EncryptedPackage".encode("utf-16-le") in data
        raise Refusal("FILE_ENCRYPTED" if is_encrypted else "FILE_OLD_FORMAT")
    archive = ZipFile(io.BytesIO(data))
    if any(part.flag_bits & 1 for part in archive.infolist()):
        raise Refusal("FILE_ENCRYPTED")
    # zipfile gives no more of a part than its stated size, so a false size gains nothing.
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise Refusal("FILE_UNPACKS_TOO_LARGE", limit=MAX_UNPACKED_BYTES >> 20)
    return archive
