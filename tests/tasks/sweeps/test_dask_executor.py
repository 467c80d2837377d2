import os
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dask
import pytest
from distributed import LocalCluster

from srcg.core.errors import UserError
from srcg.tasks.sweeps.dask_executor import DaskExecutor

COUNT_PAGE_FAULTS = """
import resource
from srcg.tasks.sweeps.executors import retain_freed_memory

for _ in range(2):
    start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        [bytearray(1 << 20) for _ in range(20)]
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start)
    retain_freed_memory()
"""


@pytest.mark.parametrize(("victim", "cause"), [("worker", "no worker for 0.5 s"), ("scheduler", "scheduler was lost")])
def test_losing_the_cluster_ends_the_wait_with_the_cause(victim, cause):
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),  # closing a worker reconnects to its scheduler
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        closing(DaskExecutor(cluster.scheduler_address, timeout=0.5)) as executor,
        ThreadPoolExecutor(1) as pool,
    ):
        future, worker = pool.submit(executor.call, time.sleep, 3), cluster.workers[0]
        while not (worker.state.executing_count or future.done()):
            time.sleep(0.01)
        if victim == "worker":
            cluster.sync(worker.close, executor_wait=False)
        else:
            cluster.sync(cluster.scheduler.close)
        with pytest.raises(UserError, match=cause):
            future.result(timeout=60)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc reads MALLOC_TRIM_THRESHOLD_")
def test_a_nannys_trim_threshold_no_longer_causes_page_faults():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", COUNT_PAGE_FAULTS], env=environment)
    faults_before, faults_after = map(int, output.split())
    assert faults_after < faults_before / 10
