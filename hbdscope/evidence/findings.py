"""From commands and configs to findings, which hold only numbers and our own words: never the user's text."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hbdscope.evidence import degrees, marks, options
from hbdscope.evidence.degrees import Degrees
from hbdscope.evidence.launch import Launch, Request, launch
from hbdscope.evidence.marks import HEADER, MAYBE, MORE, UNKNOWN, UNSET

CONFIG_OPTIONS = ("job.config_file", "config_file", "config", "yaml_cfg", "config_name", "cn", "recipe", "factory")
CONFIG_FILE = re.compile(r".*\.(ya?ml|toml|json)")
PROGRAMS = re.compile(r"[\w.-]*\.py|torchtitan\.train|vllm\.entrypoints\..*|sglang\.(launch_server|bench_one_batch)")
# Checkpoint tools take the degrees of the model that they convert.
TOOLS = re.compile(r"(?i)convert|preprocess|ckpt|checkpoint|hf2|2hf|benchmark_serving|bench_serving")


class Finding(NamedTuple):
    # None if only the launcher is known.
    layout: str | None
    line: int | None
    launcher: str | None = None
    doubt: str | None = None
    # block, cyclic, plane=N or arbitrary, where the launcher starts one task for each GPU.
    distribution: str | None = None
    # What the launch used, if it says.
    nodes: int | None = None
    gpus: int | None = None
    # What is left of the layout if the job did not get what the #SBATCH header asks for.
    headless_layout: str | None = None


def finding(found: Degrees, line: int | None, how: Launch | None = None, context: str = "") -> Finding:
    how = how or Launch()
    doubt = marks.doubt(marks.of(context, *filter(marks.is_known, found.sizes.values()))) or found.doubt
    # Under a condition on the header, another command may have run instead.
    headless = None if HEADER in context else found.layout(HEADER)
    nodes, gpus = how.nodes, found.gpus or how.gpus
    launcher = found.launcher or how.launcher
    if found.launcher or found.gpus:
        nodes = None  # servers and Ray join several commands into one world
    distribution = how.distribution if launcher in ("srun", "mpirun", None) and not found.gpus else None
    return Finding(
        found.layout(), line, launcher, doubt, distribution, marks.number(nodes), marks.number(gpus), headless
    )


def of_command(
    words: list[str],
    line: int,
    asked: Request,
    context: str = "",
    file: Callable[[str], str | None] = lambda _: None,
    has_sourced: bool = False,
) -> Iterator[Finding]:
    bare = [marks.plain(word) for word in words]
    how, given = launch(words, asked), options.read(words)
    programs = dict.fromkeys(word for word in bare if PROGRAMS.fullmatch(word.rpartition("/")[2]))
    tools = [word for word in words if marks.plain(word) in programs and TOOLS.search(word.rpartition("/")[2])]
    if any(MAYBE not in word for word in tools):
        return
    context += MAYBE * len(tools)
    start = next((n for n, word in enumerate(bare) if word in programs), 0)
    # Folders tell the framework only for Megatron-Bridge, whose options are too short to tell it.
    names = [word if re.search("(?i)bridge|nemo", word) else word.rpartition("/")[2] for word in programs]
    names = [name for name in names if not re.search(r"(vllm|sglang).*\.py", name) or "tensor_parallel_size" in given]
    names += re.findall(r"\b(vllm|sglang) (?:serve|bench (?:throughput|latency))\b", " ".join(bare))
    if marks.plain(given.get("model", "")) == "vllm":
        given |= options.read(given.get("model_args", "").split(","))
        names.append("vllm")
    own = options.read(words[start:]) if start else given
    paths = [own[name] for name in CONFIG_OPTIONS if name in own and not own[name].startswith("ppo_")]
    settings, is_partial = _configured(paths, [word for word in bare[start:] if CONFIG_FILE.fullmatch(word)], file)
    is_open = any(MORE in word for word in bare[start:]) or any(
        word in (UNKNOWN, UNSET) and ("=" in before or before[0] != "-") and before != "serve"
        for before, word in zip(bare[start:], bare[start + 1 :], strict=False)
        if programs or names
    )
    # A wrapper script that was not read may add options of its own.
    is_partial |= (is_open and has_sourced) or (not names and any(word.endswith((".sh", ".sbatch")) for word in bare))
    # Hydra's overrides lie on a config, and only NeMo's stock one is known to leave the degrees at 1.
    is_override = any(key.endswith("_model_parallel_size") and "." in key for key in given)
    is_partial |= is_override and not settings and not re.search("megatron_gpt_|actor_rollout_ref", " ".join(bare))
    found = list(degrees.read(settings | given, " ".join(names), is_partial))
    for each in found:
        yield finding(each, line, how, context + (MORE if is_open else ""))
    if not found and how.launcher not in (None, "srun"):
        yield Finding(None, line, how.launcher, distribution=how.distribution)


def _configured(named: list[str], others: list[str], file: Callable[[str], str | None]) -> tuple[options.Options, bool]:
    """The options in a command's config files, and whether a config that it names is missing."""
    settings: options.Options = {}
    is_partial = False
    for path in dict.fromkeys([*others, *map(marks.plain, named)]):
        config = None
        if (text := file(path)) is not None:
            from hbdscope.evidence import configs

            config = configs.read(text)
            is_partial |= configs.inherits(config or {})
        settings |= config or {}
        is_partial |= config is None and path in map(marks.plain, named)
    return settings, is_partial


def of_config(text: str) -> list[Finding] | None:
    from hbdscope.evidence import configs

    if (config := configs.read(text)) is None:
        return None
    nodes = options.first(config, "trainer.num_nodes", "trainer.nnodes")
    gpus = options.product(nodes, options.first(config, "trainer.devices", "trainer.n_gpus_per_node"))
    key = re.search(r"(?m)^[^#\n]{0,200}?(tensor.{0,7}parallel|model.parallel.size|\btp\b)", text)
    line = text.count("\n", 0, key.start()) + 1 if key else None
    found = degrees.read(config, is_partial=configs.inherits(config))
    return [finding(each, line, Launch(nodes=nodes, gpus=gpus)) for each in found]
