"""The bench: all that was opened for a job, and that its stages work on."""

from dataclasses import dataclass

from runner.builds.build import Build
from runner.builds.nearest_wheel import Fit, FitCheck, NearestWheel
from runner.compare.plan import Asked
from runner.formats.job import Job
from runner.investigation.fit import check_fit
from runner.investigation.project import Project
from runner.investigation.recipes import Recipes
from runner.runs.runs import Runs


@dataclass(frozen=True)
class Bench:
    job: Job
    project: Project
    recipes: Recipes
    runs: Runs
    asked: Asked

    def nearest_wheel(self, version: str | None = None) -> NearestWheel:
        return self.recipes.nearest_wheel(self.fit_of, version)

    def fit_of(self, build: Build) -> FitCheck:
        if not (name := self.project.import_name) or name not in build.packages:  # an older commit may not have it yet
            return FitCheck(Fit.WORKS)
        return check_fit(self.runs, self.recipes.packages.added_to(build), name)
