"""Serves the files of messages."""

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from ..models import Attachment
from ..models.access import visible_to

#: What a browser shows without running any of it. SVG, HTML and PDF are downloaded instead.
INLINE_TYPES = {
    *(f"image/{each}" for each in ("jpeg", "png", "webp", "gif")),
    *(f"audio/{each}" for each in ("ogg", "mpeg", "mp4", "aac", "wav")),
    "video/mp4",
}


@require_safe
@never_cache
def serve_attachment(request: HttpRequest, pk: int) -> HttpResponse:
    """Serve a file to a user with `view_attachment` whom the access policy lets into the chat."""
    if not request.user.has_perm("thena_django.view_attachment"):
        raise PermissionDenied
    attachment = get_object_or_404(visible_to(request.user, Attachment.objects.all()), pk=pk)
    return file_response(attachment)


def file_response(attachment: Attachment) -> HttpResponse:
    """Serve a file in such a way that no browser runs it."""
    try:
        content = attachment.read()
    except FileNotFoundError:
        raise Http404("The file is no longer in its storage.") from None
    is_inline = attachment.content_type in INLINE_TYPES
    filename = "".join(filter(str.isprintable, attachment.filename)) or attachment.kind
    return HttpResponse(
        content,
        content_type=attachment.content_type if is_inline else "application/octet-stream",
        headers={
            "Content-Disposition": content_disposition_header(not is_inline, filename) or "",
            "Content-Security-Policy": "sandbox; default-src 'none'; media-src 'self'",
            "X-Content-Type-Options": "nosniff",
        },
    )
