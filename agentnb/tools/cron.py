"""The four tools that schedule jobs."""

import json
from collections.abc import Callable
from datetime import datetime

from agentnb.engine.errors import ToolError
from agentnb.engine.messages import Json, digest
from agentnb.engine.settings import NAMES, Settings
from agentnb.engine.tool import ToolDef, ToolResult
from agentnb.models.choose import in_use
from agentnb.models.provider import LLMProvider
from agentnb.store.folders import Approvals
from agentnb.store.jobs import Job, Jobs, zone
from agentnb.tools.function import function_tool
from agentnb.tools.place import Place
from agentnb.tools.stored import read_result

JOB_SETTINGS = tuple(name for name in NAMES if name not in ("api_key", "home", "approve", "tape", "tape_mode"))
UNATTENDED_TOOLS = ("web_search", "image_search", "datetime", "notes", "memory", "bash")


def approval_key(job: Job) -> str:
    return digest("job", job.id, job.message, job.setup)


def local_time(moment: float | None, timezone: str) -> str:
    return datetime.fromtimestamp(moment, zone(timezone)).strftime("%Y-%m-%d %H:%M %Z") if moment else "never"


def _setup(settings: Settings) -> Json:
    """The settings that a job runs with, whichever process runs it. Of the key, there is only a hash."""
    setup, model = {name: settings.get(name, from_dotenv=False) for name in JOB_SETTINGS}, settings.get("model")
    if isinstance(model, LLMProvider):
        return setup | {"model": model.name, "base_url": None, "model_is_object": True}
    url, key = in_use(settings)
    return setup | {
        "model": model,
        "base_url": url,
        "model_is_object": False,
        "key": key and digest(key),
    }


def cron_tools(place: Place, offered: list[str], on_added: Callable[[Job], None]) -> list[ToolDef]:
    """`offered` names the agent's own tools. A job can be given only those, and only by an approved call."""

    def add_cron_job(
        name: str, message: str, cron_expression: str, timezone: str = "", tools: list[str] | None = None
    ) -> ToolResult:
        """Schedule a prompt (message) to run by itself. cron_expression has five fields, such as '0 9 * * 1-5'.

        tools names the tools that the job may use; it gets no others.
        """
        usable = [tool for tool in UNATTENDED_TOOLS if tool in offered]
        if refused := set(tools or ()) - set(usable):
            raise ToolError(
                f"A job cannot use {', '.join(sorted(refused))}. It can use: {', '.join(usable) or 'none'}."
            )
        settings = place.settings
        setup = _setup(settings) | {"tools": sorted(tools or ())}
        jobs = Jobs(place.database)
        job = jobs.draft(place.project_id, name, message, cron_expression, timezone or None, setup, settings.folder)
        Approvals(settings, job.folder).add(approval_key(job))
        jobs.add(job)
        on_added(job)
        return ToolResult(
            f"Scheduled, with the id {job.id}. It runs on {job.cron!r}, {job.timezone} time.", key="scheduled"
        )

    def listed(include_disabled: bool) -> list[Job]:
        return [job for job in Jobs(place.database).of(place.project_id) if job.next_run or include_disabled]

    def list_cron_jobs(include_disabled: bool = False) -> ToolResult:
        """List the scheduled jobs."""
        jobs = listed(include_disabled)
        lines = [f"[{job.id}] {job.name}: {job.cron}, next at {local_time(job.next_run, job.timezone)}" for job in jobs]
        return read_result("\n".join(lines) or "No jobs are scheduled.", map(Job.fact, jobs))

    def get_crons(include_disabled: bool = False) -> ToolResult:
        """Get each scheduled job in detail, with its last five runs."""
        jobs = listed(include_disabled)
        details = [
            {name: getattr(job, name) for name in ("id", "name", "message", "cron", "timezone")}
            | {"tools": job.setup["tools"], "next_run": local_time(job.next_run, job.timezone)}
            | {"runs": [[local_time(start, job.timezone), *rest] for start, *rest in Jobs(place.database).runs(job.id)]}
            for job in jobs
        ]
        return read_result(json.dumps(details, ensure_ascii=False), map(Job.fact, jobs))

    def remove_cron_job(job_id: str) -> ToolResult:
        """Cancel a scheduled job."""
        existed = any(job.id == job_id for job in listed(True)) and Jobs(place.database).remove(job_id)
        return ToolResult("The job is cancelled." if existed else f"There is no job {job_id!r}.", key="cancelled")

    return [
        function_tool(add_cron_job, requires_confirmation=True),
        function_tool(list_cron_jobs),
        function_tool(remove_cron_job, requires_confirmation=True),
        function_tool(get_crons),
    ]
