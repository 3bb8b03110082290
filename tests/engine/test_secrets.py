"""What counts as a secret, and how it is hidden."""

import pytest

from agentnb import SetupError
from agentnb.engine.secrets import mask_setting, protect, redact
from agentnb.engine.settings import Settings
from tests.support.helpers import KEY


@pytest.mark.parametrize(
    "name", ["PGPASSWORD", "DB_PASS", "dbPassword", "authToken", "DB_PASSWORD_PROD", "OPENAI_API_KEY_2", "x-api-key"]
)
def test_a_secret_name_hides_its_value(name):
    assert mask_setting(name, "hunter2") == "[hidden]"


@pytest.mark.parametrize("value", ["host=a password=hunter2", "https://a/?api_key=hunter2&b=1", "db://me:hunter2@a"])
def test_a_secret_inside_a_value_is_hidden(value):
    assert "hunter2" not in mask_setting("DSN", value)


@pytest.mark.parametrize("name", ["JOIN_KEY", "MAX_TOKENS", "TOKENIZERS_PARALLELISM", "PASSENGERS", "MONKEY"])
def test_an_ordinary_setting_stays(name):
    assert mask_setting(name, "customer_id") == "customer_id"


def test_a_key_that_was_cut_short_is_hidden():
    protect(KEY)
    assert redact(f"a {KEY[:-3]}... b {KEY}") == "a [hidden]... b [hidden]"


def test_a_dotenv_line_is_read_in_any_case_or_refused_by_its_number(folder):
    (folder / ".env").write_text("agentnb_local_only=true")
    assert Settings().get("local_only") is True
    (folder / ".env").write_text("A=1\nAGENTNB_LOCAL_ONLY: true")
    with pytest.raises(SetupError, match="line 2"):
        Settings()
