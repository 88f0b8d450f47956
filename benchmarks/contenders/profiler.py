"""CPU time by function, over the measured rounds. Unlike cProfile, yappi follows every thread."""

import pstats
from pathlib import Path


class Profiler:
    def __init__(self, path: str) -> None:
        self._path = path

    async def start_profile(self) -> None:
        import yappi

        yappi.start(builtins=True)

    async def stop_profile(self) -> None:
        import yappi

        yappi.stop()
        yappi.get_func_stats().save(f"{self._path}.prof", type="pstat")
        with Path(f"{self._path}.txt").open("w") as text:
            yappi.get_thread_stats().print_all(text)
            stats = pstats.Stats(f"{self._path}.prof", stream=text)
            stats.sort_stats("cumulative").print_stats("thena_django", 60)
            stats.sort_stats("tottime").print_stats(60)
