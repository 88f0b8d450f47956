"""Every thread pool, and what may run on it.

Work shares a pool only with work that can delay it in the same way. A reserved pool runs the app's
own short statements, and never a receiver, tool or hook of the site's.
"""

from ..conf import get_settings
from .threads import ReplayPool, SitePool, ThreadPool


def _half_of_tool_threads() -> int:
    return max(2, get_settings().TOOL_THREADS // 2)


# The site's code.

#: Sync tools and function steps.
tool_pool = SitePool("thena-tool", lambda: get_settings().TOOL_THREADS)
#: Sync hooks, factories, prompt templates and clean-ups.
hook_pool = SitePool("thena-hook", _half_of_tool_threads)
#: Receivers of `run_started`, for which their run waits.
start_receiver_pool = SitePool("thena-start-receiver", _half_of_tool_threads)
#: Receivers of the other signals, for which an async caller waits.
awaited_receiver_pool = SitePool("thena-awaited-receiver", _half_of_tool_threads)
#: Those for which nobody waits.
receiver_pool = SitePool("thena-receiver", _half_of_tool_threads)
#: What an async caller asks for, if it may wait for a lock or run the site's code.
caller_pool = ThreadPool("thena-caller", 8)
#: Authentication and the access policy, for an open stream or a socket's abort, and the checks of
#: an async decision. It locks no row.
access_pool = ThreadPool("thena-access", 8)
#: Readings for the web chat's sockets, each of which loads a session and its user.
chat_pool = ThreadPool("thena-chat", 2)
#: `format` of the site's own transports.
transport_pool = SitePool("thena-transport", 4)
#: Their webhooks.
custom_webhook_pool = ThreadPool("thena-custom-webhook", 8)
#: Starting recurring runs, which validates their data and may wait for a conversation's lock.
schedule_pool = ThreadPool("thena-schedule", 1)
#: The site's e-mail backend.
mail_pool = ThreadPool("thena-mail", 8)
#: Building a notice's webhook, whose links load the site's URLconf.
notice_text_pool = ThreadPool("thena-notice-text", 1)

#: Sync hooks, function steps, read-only tools and scorers in replays.
replay_code_pool = ReplayPool(
    "thena-replay-code", lambda: max(4, get_settings().MAX_CONCURRENT_REPLAYS)
)
#: A replay's own statements: its user, the ceilings and the ledger.
replay_account_pool = ThreadPool("thena-replay-account", 1)

#: Those in which a stuck thread is replaced.
SITE_POOLS = (
    *(tool_pool, hook_pool, transport_pool),
    *(start_receiver_pool, awaited_receiver_pool, receiver_pool),
)

# Files, which may be large or lie in a slow storage.

#: Async callers' work that reads or removes files.
upload_pool = ThreadPool("thena-upload", 8)
#: A claimed run's files, from the database.
file_row_pool = ThreadPool("thena-file-row", 2)
#: A claimed run's files, from a storage. It opens no connection.
storage_pool = ThreadPool("thena-storage", 16)
#: Moving files to a storage, and removing them.
file_move_pool = ThreadPool("thena-file-move", 1)
#: Reading an uploaded document, and asking the embedder about it.
document_pool = ThreadPool("thena-document", 1)
#: Indexing the rows of searchable models: the site's methods, their files and the embedder.
row_pool = ThreadPool("thena-row", 1)
#: Loading a replay's recordings and comparing them, off the event loop and one at a time.
replay_pool = ThreadPool("thena-replay", 1)

#: Indexing entries for `PostgresSearch`, if it is chosen. It waits for no row's lock.
search_index_pool = ThreadPool("thena-search-index", 1)

# Reserved.

#: The journal, heartbeats, claims and maintenance: one of each at a time. It waits for no lock.
worker_pool = ThreadPool("thena-worker", 4, is_reserved=True)
#: Batches of `astart` and `aresult`. It gives up on a lock.
client_pool = ThreadPool("thena-client", 4, is_reserved=True)
#: The reads of watchers and open streams.
follower_pool = ThreadPool("thena-follower", 4, is_reserved=True)
#: Async aborts, stops, decisions and takeovers. It gives up on a lock, and the caller comes again.
control_pool = ThreadPool("thena-control", 4, is_reserved=True)
#: Where they come again. It waits for a lock for as long as the app's own transactions keep one.
control_retry_pool = ThreadPool("thena-control-retry", 4, is_reserved=True)
#: Verifying and storing the built-in transports' webhooks, which lock no row.
webhook_pool = ThreadPool("thena-webhook", 4, is_reserved=True)
#: A worker's routing of inbound messages and its bookkeeping of the outbox.
messaging_pool = ThreadPool("thena-messaging", 3, is_reserved=True)
#: Probing providers, which may wait for another worker that does the same.
outage_pool = ThreadPool("thena-outage", 1, is_reserved=True)
#: Waking runs whose wait is over, and an idle worker's look for replays. It waits for no lock.
wait_pool = ThreadPool("thena-wait", 1, is_reserved=True)
#: Claiming and storing summaries, which may wait for a conversation's lock.
summary_pool = ThreadPool("thena-summary", 2, is_reserved=True)
#: Claiming documents and rows to index, and renewing those claims.
document_claim_pool = ThreadPool("thena-document-claim", 1, is_reserved=True)
#: Claiming, renewing and storing the results of replays, which may wait for a replay's lock.
replay_queue_pool = ThreadPool("thena-replay-queue", 1, is_reserved=True)
#: Reading the ceilings, and the ledger's writes that have no commit to join.
ledger_pool = ThreadPool("thena-ledger", 1, is_reserved=True)
#: Storing runs' setups, after their ends.
setup_pool = ThreadPool("thena-setup", 1, is_reserved=True)
#: Watching for notices, and the bookkeeping of their deliveries.
notice_pool = ThreadPool("thena-notice", 1, is_reserved=True)
