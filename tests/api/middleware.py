from django.contrib.auth import get_user_model


def sync_only(get_response):
    """Like much third-party middleware: it has no async side, and queries on the way out."""

    def middleware(request):
        response = get_response(request)
        get_user_model().objects.exists()
        return response

    return middleware
