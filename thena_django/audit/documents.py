"""What staff do to documents, each with its entry in the admin's log."""

from typing import Any

from django.utils.translation import gettext as _

from ..db.transactions import writes
from ..memory import MemoryScope
from ..memory.uploads import queue
from ..models import Correction, Document
from . import log


@writes
def upload(by: Any, scope: MemoryScope, name: str, file_name: str, content: bytes) -> Document:
    document, is_new = queue.queue_upload(scope, name, file_name, content, by)
    if is_new:
        log.addition(by, document)
    else:
        log.change(by, document, _("Replace"), file_name)
    return document


@writes
def keep_correction(by: Any, correction: Correction, version: int) -> bool:
    if is_done := queue.keep_correction(correction, version):
        log.change(by, correction.document, _("Keep the correction"))
    return is_done


@writes
def drop_correction(by: Any, correction: Correction, version: int) -> bool:
    if is_done := queue.drop_correction(correction, version):
        log.change(by, correction.document, _("Follow the file"))
    return is_done
