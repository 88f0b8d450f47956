"""Where an open stream's access is checked again."""

from django.conf import settings

from ...conf import get_settings
from ...runtime.pools import access_pool, follower_pool
from ...runtime.threads import ThreadPool


def recheck_pool() -> ThreadPool:
    """The streams' own few threads and connections, unless the check runs the site's code."""
    backends = [*settings.AUTHENTICATION_BACKENDS, settings.SESSION_ENGINE]
    is_django = all(name.startswith("django.") for name in backends)
    return follower_pool if is_django and get_settings().ACCESS_POLICY is None else access_pool
