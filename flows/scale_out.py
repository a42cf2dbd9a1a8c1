"""Building partitions on a Dask cluster. Workers only read the lake; the run that holds it writes and commits."""

import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from hbdscope.errors import Problem
from hbdscope.schemas.settings import Settings

QUEUE_SECONDS = 600


@contextmanager
def workers(settings: Settings) -> Iterator[Callable[[], Executor | None]]:
    """A function that gives the configured cluster, and starts it only when there is work worth sending."""
    with ExitStack() as stack:

        @cache
        def start() -> Executor | None:
            if not settings.dask_address and not settings.dask_slurm:
                return None
            try:
                from prefect_dask.task_runners import DaskTaskRunner
            except ImportError:
                raise Problem("The dask settings need the extra: install hbdscope[dask].") from None
            # Whoever can reach a Dask cluster can run code as its owner, so one that we start speaks only TLS.
            own: dict[str, Any] = {
                "security": _security(),
                "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            }
            own["shared_temp_directory"] = f"{settings.lake}/snapshots"  # for its keys
            options = {"n_workers": 2, "cores": 4, "processes": 1, "memory": "8GB", **own, **settings.dask_slurm}
            options["scheduler_options"] = own["scheduler_options"] | options["scheduler_options"]
            runner = (
                DaskTaskRunner(address=settings.dask_address)
                if settings.dask_address
                else DaskTaskRunner(cluster_class="dask_jobqueue.SLURMCluster", cluster_kwargs=options)
            )
            try:
                client = stack.enter_context(runner).client
                client.wait_for_workers(1, timeout=QUEUE_SECONDS)
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise Problem(
                    f"No Dask worker came ({' '.join(str(error).split())}). Check the dask settings."
                ) from None
            # Plain functions, since workers on other nodes cannot reach a Prefect server on loopback.
            executor: Executor = client.get_executor(pure=False)
            return executor

        yield start


def _security() -> object:
    """Keys for this run. With newer OpenSSL, a peer that just hangs up would break every other connection too:
    https://github.com/python/cpython/issues/148594. Dask's messages state their length, so a cut one is noticed.
    """
    from distributed.security import Security

    class Tolerant(Security):
        def _get_tls_context(self, tls: Any, purpose: Any) -> ssl.SSLContext:
            context: ssl.SSLContext = super()._get_tls_context(tls, purpose)  # type: ignore[no-untyped-call]
            context.options |= getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
            return context

    return Tolerant.temporary()  # type: ignore[no-untyped-call]
