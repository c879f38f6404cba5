"""Start one command in the sandbox, with this job's folders and environment."""

import json
import shlex
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from runner.builds.environment import Environment
from runner.formats.problem import Problem
from runner.formats.text import tail
from runner.runs.workspace import Workspace
from runner.sandboxes.folders import open_folder
from runner.sandboxes.sandbox import Exit, Launch, Sandbox

_SURVEY_TIMEOUT_S = 300


@dataclass(frozen=True)
class Launcher:
    sandbox: Sandbox
    workspace: Workspace
    stop: threading.Event
    models: Path | None = None
    cores: tuple[int, ...] = ()

    def run(
        self,
        command: str,
        cwd: Path,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        *,
        layers: tuple[Path, ...] = (),
        mounts: tuple[Path, ...] = (),
    ) -> Exit:
        space = self.workspace
        common = {
            "HOME": str(space.home),
            "PYTHONPYCACHEPREFIX": str(space.bytecode_prefix),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONIOENCODING": "utf-8",
            "PB_PATH": ":".join(map(str, layers)),
        }
        if self.models:
            common |= {"HF_HOME": f"{self.models}/huggingface", "TORCH_HOME": f"{self.models}/torch"}
            common |= {"HF_HUB_OFFLINE": "1", "MODELS_DIR": str(self.models)}
        launch = Launch(
            command=command,
            cwd=cwd,
            env={**common, **(env or {})},
            probe=space.probe,
            out=space.out,
            timeout_s=timeout_s,
            writable=space.writable,
            readable=(space.programs, *layers, *mounts, *filter(None, [self.models])),
            path=(space.programs, *(layer / "bin" for layer in layers)),
            cores=self.cores,
        )
        return self.sandbox.run(launch, self.stop)

    def build(self, command: str, checkout: Path, timeout_s: float) -> Exit:
        """Other jobs will use what it makes, so it sees nothing that a run or another build could have written."""
        space = self.workspace
        space.empty_out()
        open_folder(home := space.out / "home")
        env, programs = {"HOME": str(home), "PB_PATH": ""}, (space.programs,)
        launch = Launch(
            command, checkout, env, space.probe, space.out, timeout_s, (checkout, space.out), programs, programs
        )
        return self.sandbox.run(launch, self.stop)

    def survey(
        self,
        packages: Iterable[str] = (),
        modules: Iterable[str] = (),
        texts: Iterable[str] = (),
        layers: tuple[Path, ...] = (),
    ) -> Environment:
        space = self.workspace
        space.empty_out()
        request = {"packages": [*packages], "modules": [*modules], "texts": [*texts], "layers": [*map(str, layers)]}
        (space.out / "request").write_text(json.dumps(request))
        words = ("python", str(space.probe / "perfbot_probe" / "survey.py"), str(space.out / "request"))
        ended = self.run(shlex.join(words), space.home, _SURVEY_TIMEOUT_S, mounts=layers)
        try:
            return Environment.model_validate_json(ended.stdout)
        except ValidationError as error:
            raise Problem("survey_failed", log=tail(ended.stderr)) from error
