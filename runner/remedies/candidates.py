"""Turn the switches that a run read into settings to try, the likeliest first."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from runner.kernels.capture import Switch
from runner.runs.request import Setting

_NOT_ABOUT_SPEED = re.compile(
    r"(?i)debug|(?<![a-z])(?:log(?:s|ging)?|tests?|ci|home|path|dir|file|term|user|token|key|seed|rank|port)(?![a-z])"
    r"|(?<!pre_)trace\.|verbose|print|dump|_cache|cache_|remote|profil|repro|fbcode|suppress|error_on|raise_|comment|save_"
    r"|annotat|unique_|metadata|provenance|colou?r|offline|telemetry|warn|progress|visible|worker|benchmark_(?:harness|kernel)"
    r"|\.disable$|device_detection|aot_inductor|export|cpp_wrapper|fx_wrapper|torchdynamo_|^PB_|generate_intermediate|dry_?run"
)
# A variable that may set off an action, or that sets how much work there is.
_NOT_A_SWITCH = re.compile(
    r"(?i)push|upload|publish|deploy|overwrite|delete|remove|clean|clear|reset|download|install|update|write|send"
    r"|(?<![a-z])(?:n|num|iters?|iterations|steps|epochs|repeats?|rounds|samples|size|count|limit|max|quick|smoke)(?![a-z])"
)
_CHECK = re.compile(r"(?i)check|assert|verif|valid|guard|safe|strict")
_PRECISION = re.compile(r"(?i)tf32|precision|fast_math|unsafe_math|fp16|bf16|fp64|contract|denormal")
_OPPOSITES = {"0": "1", "1": "0", "false": "true", "true": "false", "off": "on", "on": "off", "no": "yes", "yes": "no"}
# By what the account has to name for each to matter. The last part says whether that is on a GPU.
_BACKENDS = (
    (r"mm|linear|matmul|gemm|einsum", 'torch.set_float32_matmul_precision("high")', True),
    (r"mm|linear|matmul|gemm", 'torch.backends.cuda.preferred_blas_library("cublaslt")', True),
    (r"conv|cudnn", "torch.backends.cudnn.benchmark = True", True),
    (r"conv|cudnn|batch_norm|lstm|gru", "torch.backends.cudnn.enabled = False", True),
    (r"attention|fmha|flash", "torch.backends.cuda.enable_flash_sdp(False)", True),
    (r"attention|fmha|flash", "torch.backends.cuda.enable_cudnn_sdp(False)", True),
    (r"attention|fmha|flash", "torch.backends.cuda.enable_mem_efficient_sdp(False)", True),
    (r"linalg|svd|eig|solve", 'torch.backends.cuda.preferred_linalg_library("magma")', True),
    (r"conv|mm|linear|matmul|mkldnn|lstm|gelu", "torch.backends.mkldnn.enabled = False", False),
    (r"einsum", "torch.backends.opt_einsum.enabled = False", False),
    (r"aten::", "torch.set_flush_denormal(True)", False),
)
# What points at a candidate: the culprit, a word of the account, its being read, the file that reads it, or nothing.
_FIRST, _ECHOED, _READ, _NEAR, _ANY = range(5)
_RARE = 3  # a word that more switches than this have in their names points at none of them


@dataclass(frozen=True)
class Candidate:
    setting: Setting
    rank: int

    @property
    def is_screened(self) -> bool:
        """Whether it matters only if it changes the generated code, which an untimed run of many at once tells."""
        return self.setting.kind == "config" and self.rank > _FIRST

    @property
    def is_blind(self) -> bool:
        """Nothing that the job knows points at it."""
        return self.rank == _ANY

    @property
    def costs_precision(self) -> bool:
        return bool(_PRECISION.search(self.setting.line))

    @property
    def turns_off_a_check(self) -> bool:
        return bool(_CHECK.search(self.setting.name))


@dataclass(frozen=True)
class Clues:
    """What the job knows of where the time went."""

    entries: str = ""  # the names and the leading facts of the account's largest
    earlier: Mapping[str, object] = field(default_factory=dict)  # what the fast side had, by the name of a switch
    changed_text: str = ""  # around the culprit's lines
    files: Collection[str] = ()  # that the culprit edits
    on_gpu: bool = False


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z][a-z0-9]+", text.lower()))


def _echoed(switches: Sequence[Switch], clues: Clues) -> set[str]:
    """The switches whose names share a rare word with the account, such as `fp64` or `cat`."""
    told = _words(clues.entries)
    words = {switch.name: _words(switch.name) & told for switch in switches}
    counts = Counter(word for own in words.values() for word in own)
    return {name for name, own in words.items() if any(counts[word] <= _RARE for word in own)}


def _of_a_config(switch: Switch, clues: Clues, *, is_echoed: bool) -> Iterator[Candidate]:
    is_named = re.search(rf"\b{re.escape(switch.name.rpartition('.')[2])}\b", clues.changed_text)
    is_undone = switch.is_changed and switch.value != switch.default
    if (is_undone and not isinstance(switch.default, str)) or (isinstance(switch.value, bool) and not is_undone):
        value = switch.default if is_undone else not switch.value
        by_its_files = _NEAR if {*switch.files} & {*clues.files} else _ANY
        rank = _FIRST if is_undone or is_named else _ECHOED if is_echoed else by_its_files
        yield Candidate(Setting("config", switch.name, value, f"{switch.name} = {value!r}"), rank)


def _of_a_switch(switch: Switch, clues: Clues, *, is_echoed: bool) -> Iterator[Candidate]:
    if switch.kind == "config":
        yield from _of_a_config(switch, clues, is_echoed=is_echoed)
    elif (
        switch.kind == "variable"
        and re.fullmatch(r"[A-Za-z_]\w*", switch.name)
        and not _NOT_A_SWITCH.search(switch.name)
    ):
        now = str(switch.value or "").lower()
        rank = _FIRST if switch.name in clues.changed_text else _READ
        for value in [_OPPOSITES[now]] if now in _OPPOSITES else ("1", "0"):
            yield Candidate(Setting("variable", switch.name, value, f"{switch.name}={value}"), rank)
    elif switch.kind == "threads" and not clues.on_gpu:
        for count in dict.fromkeys(n for n in (1, switch.default) if n != switch.value and isinstance(n, int)):
            yield Candidate(Setting("call", "threads", count, f"torch.set_num_threads({count})"), _READ)
    elif switch.kind == "launch" and isinstance(switch.value, int):
        kernel, _, option = switch.name.rpartition(".")
        usual, earlier = (4, 8, 2, 16, 1) if option == "num_warps" else (2, 3, 4, 1), clues.earlier.get(switch.name)
        for count in dict.fromkeys(n for n in (earlier, *usual) if isinstance(n, int) and n != switch.value):
            rank = _FIRST if count == earlier else _READ if kernel in clues.entries else _NEAR
            line = f"{kernel}[grid](..., {option}={count})"
            yield Candidate(Setting("launch", switch.name, count, line), rank)


def _of_the_libraries(switches: Sequence[Switch], clues: Clues) -> Iterator[Candidate]:
    for needed, line, on_gpu in _BACKENDS:
        if on_gpu == clues.on_gpu and re.search(needed, clues.entries):
            yield Candidate(Setting("call", line, None, line), _NEAR)
    if any(switch.name.startswith("torch._inductor") for switch in switches):
        for mode in ("reduce-overhead", "max-autotune") if clues.on_gpu else ("max-autotune",):
            line = f'torch.compile = functools.partial(torch.compile, mode="{mode}")'
            yield Candidate(Setting("call", mode, None, line), _ANY)


def candidates_of(switches: Sequence[Switch], clues: Clues) -> list[Candidate]:
    about_speed = [
        one for one in switches if one.kind in ("threads", "launch") or not _NOT_ABOUT_SPEED.search(one.name)
    ]
    plain = (one for one in about_speed if re.fullmatch(r"[\w.]+", one.name))  # each becomes code that a reader pastes
    echoed = _echoed(about_speed, clues)
    found = [one for switch in plain for one in _of_a_switch(switch, clues, is_echoed=switch.name in echoed)]
    return sorted([*found, *_of_the_libraries(switches, clues)], key=lambda one: (one.rank, one.is_screened))
