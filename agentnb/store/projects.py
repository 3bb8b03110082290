"""Projects: a goal, an environment and key files under an id."""

import json
import re
from dataclasses import dataclass, field

from agentnb.engine.errors import SetupError
from agentnb.engine.secrets import mask_setting, redact
from agentnb.store.database import Database


@dataclass
class ProjectContext:
    project_id: str
    title: str
    goal: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    """Values that look like secrets are masked before they are stored."""
    key_files: list[str] = field(default_factory=list)


class Projects:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[ProjectContext]:
        return [_project(*row) for row in self._database.query("SELECT * FROM projects ORDER BY id")]

    def get(self, project_id: str) -> ProjectContext | None:
        return next(
            (_project(*row) for row in self._database.query("SELECT * FROM projects WHERE id = ?", project_id)), None
        )

    def require(self, project_id: str) -> ProjectContext:
        if project := self.get(project_id):
            return project
        known = ", ".join(project.project_id for project in self.all()[:20]) or "none yet"
        raise SetupError(f"There is no project {project_id!r}. Create it first, or use one of: {known}.")

    def put(
        self,
        project_id: str,
        title: str | None = None,
        goal: str | None = None,
        environment: dict[str, str] | None = None,
        key_files: list[str] | None = None,
    ) -> ProjectContext:
        """Create a project, or update it. What is not given stays as it is."""
        if not isinstance(project_id, str) or not re.fullmatch(r"\w[\w .-]{0,99}", project_id) or project_id == "solo":
            raise SetupError(
                f"A project id is up to 100 letters, digits, '-', '_' or '.', other than 'solo': not {project_id!r}."
            )
        if isinstance(key_files, str):
            raise SetupError(f"key_files is a list of paths, as in [{key_files!r}].")
        with self._database.writing() as connection:
            project = self.get(project_id) or ProjectContext(project_id, project_id)
            project.title, project.goal = redact(title or project.title), redact(goal or project.goal)
            if environment is not None:
                project.environment = {name: mask_setting(name, str(value)) for name, value in environment.items()}
            if key_files is not None:
                project.key_files = [str(file) for file in key_files]
            connection.execute(
                "INSERT OR REPLACE INTO projects VALUES (?, ?, ?, ?, ?)",
                (
                    project_id,
                    project.title,
                    project.goal,
                    json.dumps(project.environment),
                    json.dumps(project.key_files),
                ),
            )
        return project


def _project(project_id: str, title: str, goal: str, environment: str, key_files: str) -> ProjectContext:
    return ProjectContext(project_id, title, goal, json.loads(environment), json.loads(key_files))
