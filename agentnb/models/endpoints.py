"""The known endpoints and their quirks, as data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Endpoint:
    title: str
    protocol: str
    url: str = ""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    key_header: str = "authorization"
    limit_field: str = "max_tokens"
    stream_usage: bool = True
    """It accepts `stream_options`, and needs it to report usage."""
    schema: str = "json_schema"
    """The kind of `response_format` that it takes."""
    keeps: tuple[str, ...] = ()
    """The fields of its own replies that it requires back."""
    short_ids: bool = False
    plain_schemas: bool = False
    vision: bool = True
    no_temperature: str = "(?!)"
    """A pattern for the models that refuse sampling fields. Others that refuse are learnt from the error."""


_OPENAI_REASONERS = r"o\d|gpt-5(?!\.[1-4](?!.*-pro))"

ENDPOINTS = {
    "ollama": Endpoint("Ollama", "ollama", "http://127.0.0.1:11434", ("OLLAMA_API_KEY",), "OLLAMA_HOST"),
    "openai": Endpoint(
        "OpenAI",
        "responses",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        limit_field="max_completion_tokens",
        no_temperature=_OPENAI_REASONERS,
    ),
    "anthropic": Endpoint(
        "Anthropic",
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        key_header="x-api-key",
        no_temperature=r"claude-(opus-4-[7-9]|[a-z]+-[5-9]|fable|mythos)",
    ),
    "azure": Endpoint(
        "Azure OpenAI",
        "chat",
        "",
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "AZURE_OPENAI_ENDPOINT",
        key_header="api-key",
        limit_field="max_completion_tokens",
    ),
    "gemini": Endpoint(
        "Gemini",
        "chat",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GEMINI_BASE_URL",
        keeps=("extra_content",),
        plain_schemas=True,
    ),
    "groq": Endpoint("Groq", "chat", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), "GROQ_BASE_URL"),
    "openrouter": Endpoint(
        "OpenRouter",
        "chat",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        "OPENROUTER_BASE_URL",
        keeps=("reasoning_details",),
    ),
    "mistralai": Endpoint(
        "Mistral",
        "chat",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        "MISTRAL_BASE_URL",
        stream_usage=False,
        short_ids=True,
    ),
    "deepseek": Endpoint(
        "DeepSeek",
        "chat",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        "DEEPSEEK_BASE_URL",
        schema="json_object",
        keeps=("reasoning_content",),
        vision=False,
    ),
}
COMPATIBLE = Endpoint("The server", "chat", vision=False)
"""Any other OpenAI-compatible server: llama.cpp, vLLM, LM Studio."""
