"""Start one command in the sandbox, with this job's folders and environment."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from runner.builds.environment import Environment
from runner.formats.problem import Problem
from runner.formats.text import tail
from runner.runs.budget import SOURCE_BUILD, Budget
from runner.runs.run import failure_of
from runner.runs.workspace import Slot, Workspace
from runner.sandboxes.folders import open_folder
from runner.sandboxes.sandbox import Launch, Sandbox, run_to_end

_SURVEY_TIMEOUT_S = 300


@dataclass(frozen=True)
class Launcher:
    sandbox: Sandbox
    workspace: Workspace
    budget: Budget
    models: Path | None = None
    cores: tuple[int, ...] = ()

    def launch(
        self, slot: Slot, command: str, timeout_s: float, env: Mapping[str, str], layers: tuple[Path, ...] = ()
    ) -> Launch:
        space = self.workspace
        common = {
            "HOME": str(slot.home),
            "PYTHONPYCACHEPREFIX": str(space.bytecode_prefix),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONIOENCODING": "utf-8",
            "PB_PATH": ":".join(map(str, layers)),
        }
        if self.models:
            common |= {"HF_HOME": f"{self.models}/huggingface", "TORCH_HOME": f"{self.models}/torch"}
            common |= {"HF_HUB_OFFLINE": "1", "MODELS_DIR": str(self.models)}
            # These two are written to even offline, and `models_dir` is read-only.
            common |= {"HF_DATASETS_CACHE": f"{slot.home}/datasets", "HF_MODULES_CACHE": f"{slot.home}/modules"}
        return Launch(
            command=command,
            cwd=slot.home,
            env={**common, **env},
            probe=space.probe,
            out=slot.out,
            timeout_s=timeout_s,
            writable=(*slot.writable, space.toolchain),
            readable=(space.programs, *layers, *filter(None, [self.models])),
            path=(space.programs, *(layer / "bin" for layer in layers)),
            cores=self.cores,
        )

    def build(self, command: str, checkout: Path, timeout_s: float, sandbox: Sandbox) -> None:
        """Other jobs will use what it makes, so it sees nothing that a run or another build could have written."""
        space, out = self.workspace, self.workspace.spare.out
        space.spare.empty_out()
        open_folder(home := out / "home")
        env, programs = {"HOME": str(home), "PB_PATH": ""}, (space.programs,)
        launch = Launch(command, checkout, env, space.probe, out, timeout_s, (checkout, out), programs, programs)
        with self.budget.stage(SOURCE_BUILD):
            ended = run_to_end(sandbox, launch, self.budget.check)
        if failure := failure_of(ended, timeout_s):
            raise Problem("build_failed", failure=failure, log=tail(ended.stdout + ended.stderr))

    def survey(
        self,
        packages: Iterable[str] = (),
        modules: Iterable[str] = (),
        texts: Iterable[str] = (),
        layers: tuple[Path, ...] = (),
        *,
        requires: bool = False,
    ) -> Environment:
        (slot := self.workspace.spare).empty_out()
        words = ("python", str(self.workspace.probe / "perfbot_probe" / "survey.py"), str(slot.out / "request"))
        launch = self.launch(
            slot, shlex.join(words), _SURVEY_TIMEOUT_S, {"PYTHONPYCACHEPREFIX": "", "PYTHONDONTWRITEBYTECODE": "1"}
        )
        request = {"packages": [*packages], "modules": [*modules], "texts": [*texts], "layers": [*map(str, layers)]}
        (slot.out / "request").write_text(json.dumps({**request, "requires": requires}))
        ended = run_to_end(
            self.sandbox, replace(launch, readable=(*launch.readable, *layers)), self.budget.check_cancelled
        )
        try:
            return Environment.model_validate_json(ended.stdout)
        except ValidationError as error:
            raise Problem("survey_failed", log=tail(ended.stderr)) from error
