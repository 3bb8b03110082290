"""The product on SmolLM2-1.7B-Instruct. This runs the model's code, so start it through benchmarks/sealed."""

from typing import Literal

import pytest

from agentnb import AgentSession, Chain, Pup, PupError
from agentnb.models.local.files import FALLBACK

pytestmark = [pytest.mark.live, pytest.mark.usefixtures("real_models")]
MODEL = f"local:{FALLBACK}"


def test_a_cell_gets_the_right_number_from_a_live_dataframe(kernels):
    kernel = kernels(
        "import pandas as pd\nboats = pd.DataFrame({'port': list('abab'), 'catch': [311, 47, 1208, 95]})",
        AGENTNB_MODEL=MODEL,
    )
    kernel.must("%%agent --out run\nWhat is the total catch?", answers=["c"], timeout=600)
    assert "1661" in kernel.value("run.text").replace(",", "") and "boats" in kernel.value("run.code")


def test_a_fact_stored_by_one_kernel_answers_a_question_in_the_next(kernels):
    kernels("%project new harbour\n%memory add The harbour's supplier of rope is called Quillfeather.").close()
    kernel = kernels("%project use harbour", AGENTNB_MODEL=MODEL)
    kernel.must("%%agent --yes --out run\nWhat is our rope supplier called?", timeout=600)
    assert "Quillfeather" in kernel.value("run.text")


def test_a_session_calls_a_tool_and_reports_its_result():
    def tide_height(port: str) -> str:
        """Get the height of today's tide at a port."""
        return "7.3 m" if port == "Hull" else "unknown"

    assert "7.3" in AgentSession(model=MODEL, tools=[tide_height]).chat("How high is the tide at Hull?")


def test_a_pup_answers_or_bails():
    pup = Pup("Say which animal the text is about.", json_response=Literal["cat", "dog"], model=MODEL)
    assert pup.run_sync("Our dog barks at the postman.") == "dog"
    with pytest.raises(PupError) as caught:
        pup.run_sync("The invoice is due on Friday.")
    assert caught.value.subtype == PupError.UNCERTAIN


def test_a_chain_answers():
    assert "Paris" in Chain.logic(refine=False, model=MODEL).run("Name the capital of France.").text
