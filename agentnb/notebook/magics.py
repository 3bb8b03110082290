"""Registers the magics. Their work is imported on first use, so that loading is quick."""

import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from agentnb.notebook.cells import Cells, keep_questions_literal
from agentnb.notebook.completion import register_completers

if TYPE_CHECKING:
    from agentnb.notebook.state import Notebook

_BACKGROUND_DELAY = 5.0


@magics_class
class AgentMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.cells = Cells(shell)

    @cached_property
    def notebook(self) -> "Notebook":
        from agentnb.notebook.state import Notebook

        return Notebook(self.cells)

    @line_cell_magic
    @no_var_expand
    def agent(self, line: str, cell: str | None = None) -> Any:
        """Ask the agent, which sees this kernel's variables and runs Python in it once you approve.

        %%agent [options]
        The prompt, taken literally. @name attaches a preview of a variable or a file.

          --out NAME      bind the Run, which has .text, .value, .code, .trace and .guards
          --model M       use this model            --session S    use this stored conversation
          --max-turns N   limit the model's turns   --tools a,b    offer just these tools, or none
          --using NAME    run this Agent, AgentSession, Pup or Chain
          --yes           approve this cell's calls --propose      run nothing; put the code in a new cell
          --schema TYPE   give a typed answer       --chain        answer through the logic chain
          --cells N       attach the last N cells   --fresh        ask anew, and replace the recording

        %agent                            the model, where data goes, the project, tools and tape
        %agent model [M]                  list models, or choose one
        %agent set [KEY=VALUE ...]        list settings, or change them
        %agent tools [add|remove NAME...] built-ins, functions of yours, or all
        %agent trace|guards|history|usage|notes     each as a DataFrame
        %agent cron [remove ID]           scheduled jobs and their results
        %agent skills [add|remove NAME]   %agent mcp [FILE|off]
        %agent prompt                     exactly what the last request sent
        %agent fix                        propose a correction of the last cell that failed
        %agent code                       put the last run's code in a new cell
        %agent undo                       take back the last run and its changes to variables
        %agent retry                      ask the last prompt anew
        %agent forget N                   drop turn N     %agent reset    drop them all
        %agent tape [FILE|off|private]    record to a file that can be shared
        %agent panel [chat|trace|guards|memory|project|model]     widgets
        """
        if cell is None:
            from agentnb.notebook import agent_commands

            return agent_commands.run(self.notebook, line)
        from agentnb.notebook import ask

        return ask.from_cell(self.notebook, line, self.cells.literal_body(cell))

    @line_magic
    @no_var_expand
    def project(self, line: str) -> Any:
        """Work within a project, whose goal steers the agent and whose memories outlast the kernel.

        %project              all projects, as a DataFrame
        %project new ID [--title T] [--goal G] [--env K=V ...] [--files F ...]
                              create or update a project, and switch to it
        %project use ID       switch to a project       %project solo        leave it
        %project show         its goal, environment, key files and memories
        %project delete ID    erase it, with its memories, notes, jobs and sessions
        """
        from agentnb.notebook import project_commands

        return project_commands.project(self.notebook, line)

    @line_magic
    @no_var_expand
    def memory(self, line: str) -> Any:
        """The memories of the active project, or of solo mode.

        %memory                 all of them, as a DataFrame
        %memory search QUERY    the best matches
        %memory add TEXT        store one              %memory forget ID    erase one
        %memory export FILE     write JSON Lines
        %memory import SOURCE   read a JSON Lines file, or a DataFrame with a `content` column
        """
        from agentnb.notebook import project_commands

        return project_commands.memory(self.notebook, line)


def load(shell: InteractiveShell) -> None:
    import nest_asyncio2

    from agentnb.engine import scope

    if old := loaded(shell):
        old.cells.close()
    if hasattr(shell, "kernel"):
        nest_asyncio2.apply()
        scope.progress_area = _progress_area
    magics = AgentMagics(shell)
    shell.register_magics(magics)
    register_completers(shell)
    if keep_questions_literal not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.append(keep_questions_literal)
    timer = threading.Timer(_BACKGROUND_DELAY, _run_scheduled_jobs)
    timer.daemon = True
    timer.start()


def loaded(shell: InteractiveShell) -> AgentMagics | None:
    magics: AgentMagics | None = shell.magics_manager.registry.get(AgentMagics.__name__)
    return magics


def _progress_area() -> Any:
    from agentnb.notebook.outputs import progress_area

    return progress_area()


def _run_scheduled_jobs() -> None:
    from agentnb.agents.scheduler import background

    background.start()
