"""Each scenario takes a `Lab`, and returns a title and its figures."""

from . import abort, burst, claiming, first_text, idle, replay, soak, speed, storage

SCENARIOS = {
    "throughput": speed.throughput,
    "streaming": speed.streaming,
    "latency": speed.latency,
    "first_text": first_text.measure,
    "burst": burst.measure,
    "replay": replay.measure,
    "abort": abort.measure,
    "storage": storage.measure,
    "claiming": claiming.measure,
    "soak": soak.measure,
    "idle": idle.measure,
    "sqlite": speed.sqlite,
    "workers": speed.workers,
}
