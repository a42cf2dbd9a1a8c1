"""Each reader on a simulated file of two sizes, with the models that it feeds."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

import inputs
import polars as pl
from timing import HBDSCOPE, Row, growth, timed

RAILS, LEAF_NODES = 8, 32
METRIC = "node_infiniband_port_data_transmitted_bytes_total"
SELECT = 'select JobID as job_id, Start as start_at, "End" as end_at, NNodes as gpus from source'
OPTIONS = {
    "select": ["--select", SELECT],
    **dict.fromkeys(["perfquery", "sonic"], ("--node", "n0", "--at", "2025-01-01")),
}


def _jobs(path: Path, count: int) -> pl.DataFrame:
    inputs.write_sacct(path, count)
    return pl.read_csv(path, separator="|", infer_schema=False)


def _cables(count: int) -> Iterator[tuple[str, int, str, int]]:
    for node, rail in (divmod(number, RAILS) for number in range(count)):
        yield f"n{node}", rail, f"leaf{node // LEAF_NODES * RAILS + rail}", node % LEAF_NODES + 1


def _series(count: int) -> Iterator[tuple[str, int, range]]:
    return (
        (node, rail, range(inputs.FIRST_SUBMIT, inputs.FIRST_SUBMIT + 30_000, 30))
        for node, rail, *_ in _cables(count // 1000)
    )


def sacct_gzip(path: Path, count: int) -> None:
    inputs.write_sacct(path, count)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def sacct_fixed_width(path: Path, count: int) -> Iterator[str]:
    jobs = _jobs(path, count).select("JobID", "User", "State", "Start", "End", "NodeList", "AllocTRES")
    for cells in (jobs.columns, ["-" * 80] * jobs.width, *jobs.iter_rows()):
        yield " ".join(cell.rjust(80) for cell in cells)


def sacct_json(path: Path, count: int) -> None:
    inputs.write_sacct_json(path, count / 35)


def parquet_jobs(path: Path, count: int) -> None:
    _jobs(path, count).select(job_id="JobID", start_at="Start", end_at="End", gpus="NNodes").write_parquet(path)


def select(path: Path, count: int) -> None:
    _jobs(path, count).write_csv(path)


def layouts_table(path: Path, count: int) -> list[str]:
    return ["job_id,tp,pp", *(f"{job},{2 ** (job % 4)},2" for job in range(count))]


def nodes_table(path: Path, count: int) -> list[str]:
    return ["node,gpus,gpu_type,domain", *(f"n{node},4,gb200,rack{node // 18}" for node in range(count))]


def links_table(path: Path, count: int) -> list[str]:
    cables = (f"{node},mlx5_{rail},{leaf},{port}" for node, rail, leaf, port in _cables(count))
    return ["from_device,from_port,to_device,to_port", *cables]


def scontrol_nodes(path: Path, count: int) -> Iterator[str]:
    return (f"NodeName=n{node} Arch=x86_64\n   CPUTot=112\n   Gres=gpu:h100:8(S:0-1)\n" for node in range(count))


def topology_conf(path: Path, count: int) -> list[str]:
    leaves = [
        f"SwitchName=s{n} Nodes=n[{n * LEAF_NODES}-{(n + 1) * LEAF_NODES - 1}]" for n in range(count // LEAF_NODES)
    ]
    return [*leaves, f"SwitchName=top Switches=s[0-{len(leaves) - 1}]"]


def topology_yaml(path: Path, count: int) -> list[str]:
    blocks = (f"      - {{block: b{n}, nodes: 'n[{n * 18}-{n * 18 + 17}]'}}" for n in range(count // 18))
    return ["- topology: racks", "  block:", "    blocks:", *blocks]


def ibnetdiscover(path: Path, count: int) -> Iterator[str]:
    for guid, (node, rail, leaf, port) in enumerate(_cables(count), 10**6):
        yield f"CA 1 1 0x{guid:016x} 4x NDR - SW 2 {port} 0x{int(leaf[4:]):016x} ( '{node} mlx5_{rail}' - '{leaf}' )"


def lldpctl(path: Path, count: int) -> Iterator[str]:
    cables = list(_cables(count))
    for first in range(0, count, RAILS):
        own = cables[first : first + RAILS]
        ports = [
            {f"ens{rail}": {"chassis": {leaf: {}}, "port": {"id": {"type": "ifname", "value": f"Ethernet{port}"}}}}
            for _, rail, leaf, port in own
        ]
        yield f"{own[0][0]}: {json.dumps({'lldp': {'interface': ports}})}"


def nvidia_smi(path: Path, count: int) -> Iterator[str]:
    for node in range(count):
        gpu = [
            "Product Name : NVIDIA GB200",
            f"ClusterUUID : {node // 18 + 1:032x}",
            "CliqueId : 1",
            *["Other : 0"] * 100,
        ]
        yield from (f"n{node}: {line}" for line in ["====NVSMI LOG====", "Attached GPUs : 4", *gpu * 4])


def counters_table(path: Path, count: int) -> Iterator[str]:
    yield "sampled_at,node,port,metric,value"
    yield from (f"{at},{node},mlx5_{rail},tx_bytes,{at * 999}" for node, rail, times in _series(count) for at in times)


def exposition(path: Path, count: int) -> Iterator[str]:
    for node, rail, times in _series(count):
        yield from (f'{METRIC}{{instance="{node}",device="mlx5_{rail}"}} {at * 999} {at}' for at in times)


def prometheus_answer(path: Path, count: int) -> list[str]:
    result = [
        {
            "metric": {"__name__": METRIC, "instance": node, "device": f"mlx5_{rail}"},
            "values": [[at, str(at * 999)] for at in times],
        }
        for node, rail, times in _series(count)
    ]
    return [json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})]


def perfquery(path: Path, count: int) -> Iterator[str]:
    return (f"# Port extended counters: Lid {lid} port 1\nPortXmitData:....{lid}" for lid in range(count))


def sonic(path: Path, count: int) -> list[str]:
    counters = {f"COUNTERS:oid:0x{port}": {"SAI_PORT_STAT_IF_OUT_OCTETS": "1"} for port in range(count)}
    return [json.dumps({"COUNTERS_PORT_NAME_MAP": {f"Ethernet{n}": f"oid:0x{n}" for n in range(count)}} | counters)]


def batch_scripts(path: Path, count: int) -> Iterator[str]:
    for job in range(1, count + 1):
        yield f"Batch Script for {job}\n{'-' * 80}\n#!/bin/bash"
        yield f"#SBATCH --nodes=4 --gpus-per-node=8\nTP={2 ** (job % 4)}"
        yield from (f"export SETTING_{number}=/runs/{job}/$USER" for number in range(30))
        yield "srun torchrun --nproc_per_node=8 pretrain_gpt.py --tensor-model-parallel-size $TP"


def logs(path: Path, count: int) -> None:
    sizes = "".join(f"  {name}_model_parallel_size ......... 2\n" for name in ("tensor", "pipeline"))
    steps = "".join(f" iteration {n}/ 1000 | elapsed time per iteration (ms): 912.5 |\n" for n in range(1000))
    path.mkdir()
    for job in range(1, count + 1):
        (path / f"slurm-{job}.out").write_text(f"{sizes}{steps}")


SIZES = {
    sacct_gzip: (1_000_000, "jobs"),
    sacct_fixed_width: (500_000, "jobs"),
    sacct_json: (35_000, "jobs with steps"),
    parquet_jobs: (1_000_000, "jobs"),
    select: (1_000_000, "jobs"),
    layouts_table: (1_000_000, "rows"),
    nodes_table: (20_000, "nodes"),
    links_table: (80_000, "cables"),
    scontrol_nodes: (20_000, "nodes"),
    topology_conf: (20_000, "nodes"),
    topology_yaml: (20_000, "nodes"),
    ibnetdiscover: (80_000, "cables"),
    lldpctl: (80_000, "cables"),
    nvidia_smi: (5_000, "nodes"),
    counters_table: (10_000_000, "samples"),
    exposition: (5_000_000, "samples"),
    prometheus_answer: (10_000_000, "samples"),
    perfquery: (5_000, "ports"),
    sonic: (5_000, "ports"),
    batch_scripts: (5_000, "scripts"),
    logs: (2_000, "files"),
}


def rows(folder: Path, scale: float) -> Iterator[Row]:
    for write, (full, unit) in SIZES.items():
        name, timings, count = write.__name__, [], int(full * scale)
        for size in (count // 10, count):
            path = folder / f"{name}-{size}"
            if lines := write(path, size):
                path.write_text("\n".join([*lines, ""]))
            options = ["--lake", f"{path}-lake", "--format", "json", *OPTIONS.get(name, [])]
            timings.append(timed(*HBDSCOPE, "ingest", path, *options))
            outcomes = json.loads(timings[-1].output)
            assert outcomes and all(each["stored"] and not each["rejected"] for each in outcomes), outcomes[:1]
        yield growth(f"read {name.replace('_', ' ')}: {count // 10:,} and {count:,} {unit}", *timings)
