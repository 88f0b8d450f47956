"""Each scenario takes a `Lab`, and returns a title and its figures."""

from . import abort, burst, claiming, idle, soak, speed, storage

SCENARIOS = {
    "throughput": speed.throughput,
    "streaming": speed.streaming,
    "latency": speed.latency,
    "burst": burst.measure,
    "abort": abort.measure,
    "storage": storage.measure,
    "claiming": claiming.measure,
    "soak": soak.measure,
    "idle": idle.measure,
    "sqlite": speed.sqlite,
    "workers": speed.workers,
}
