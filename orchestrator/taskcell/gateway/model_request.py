"""Which requests a guest may make of the model, and what is sent in their place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from taskcell.core.providers import Model, Wire
from taskcell.core.units import MIB
from taskcell.gateway.guest_json import compact, parse_object
from taskcell.gateway.http import Refusal, RequestHead

MAX_BODY = 32 * MIB  # Anthropic's own limit
MAX_MESSAGES = 20_000

# The guest's targets, and what each adds to the provider's base URL.
_TARGETS: Mapping[Wire, Mapping[str, str]] = {
    "messages": {"/v1/messages": "/v1/messages", "/v1/messages?beta=true": "/v1/messages?beta=true"},
    "chat-completions": {"/v1/chat/completions": "/chat/completions"},
}
_PASSED_HEADERS = ("anthropic-version", "anthropic-beta")
_PLAIN_VALUE = re.compile(r"[\w.-][\w,. -]{0,1000}", re.ASCII)
# With these the provider would reach the network on the guest's behalf.
_PROVIDER_SIDE_FIELDS = (
    "mcp_servers",
    "web_search_options",
    "container",
    "plugins",
    "search_parameters",
    "enable_search",
)
_OTHER_MODEL_FIELDS = ("models", "fallbacks")
_ATTACHMENT_FIELDS = ("file_data", "file_id", "image", "video")  # some servers take a URL in these
_LOGGED_APART = ("messages", "system", "tools")
_GUEST_SIDE_TOOLS = (None, "custom", "function")


@dataclass(frozen=True)
class ModelRequest:
    path: str  # follows the base URL
    headers: Mapping[str, str]  # without the key
    body: bytes
    # The same body in parts, each of them JSON.
    messages: tuple[bytes, ...]
    system: bytes | None
    tools: bytes | None
    settings: bytes
    streamed: bool = True  # to the guest; the provider is always asked for a stream


def upstream_path(model: Model, head: RequestHead) -> str:
    targets = _TARGETS[model.provider.wire]
    if head.method != "POST" or head.target not in targets:
        raise Refusal(404, f"The model route serves only POST {next(iter(targets))}.")
    return targets[head.target]


def admit(model: Model, head: RequestHead, body: bytes, *, provider_tools: bool) -> ModelRequest:
    path = upstream_path(model, head)
    try:
        fields = parse_object(body)
    except ValueError as error:
        raise Refusal(400, f"The request's body is refused: {error}.") from None
    _check(model, fields)
    if not provider_tools:
        _refuse_provider_side(fields)
    streamed, fields["stream"] = fields.get("stream") is True, True
    if model.provider.wire == "chat-completions":
        # The limit is optional. Servers disagree on its name, and refuse one that is too high for the model.
        fields.pop("max_tokens", None)
        fields.pop("max_completion_tokens", None)
        fields["stream_options"] = {"include_usage": True}

    headers = {"content-type": "application/json", "accept": "text/event-stream", "user-agent": "taskcell"}
    if model.provider.wire == "messages":
        headers["anthropic-version"] = "2023-06-01"
        for name in _PASSED_HEADERS:
            if _PLAIN_VALUE.fullmatch(value := head.headers.get(name, "")):
                headers[name] = value
    messages = tuple(map(compact, fields["messages"]))
    parts = {
        name: b"[%b]" % b",".join(messages) if name == "messages" else compact(value)
        for name, value in fields.items()
    }
    return ModelRequest(
        path,
        headers,
        body=_object_of(parts),
        messages=messages,
        system=parts.get("system"),
        tools=parts.get("tools"),
        settings=_object_of({name: part for name, part in parts.items() if name not in _LOGGED_APART}),
        streamed=streamed,
    )


def key_header(model: Model, key: SecretStr) -> Mapping[str, str]:
    if model.provider.wire == "messages":
        return {"x-api-key": key.get_secret_value()}
    return {"authorization": f"Bearer {key.get_secret_value()}"}


def _object_of(parts: Mapping[str, bytes]) -> bytes:
    return b"{%b}" % b",".join([compact(name) + b":" + part for name, part in parts.items()])


def _check(model: Model, fields: dict[str, Any]) -> None:
    if any(name != name.casefold() for name in fields):  # some servers would read "Model" as "model"
        raise Refusal(400, "The request's field names must be in lower case.")
    if fields.get("model") != model.name or fields.keys() & _OTHER_MODEL_FIELDS:
        raise Refusal(403, f"This task may use only the model {model.name}.")
    if fields.get("n") not in (None, 1):
        raise Refusal(400, 'The model route serves one reply a request; leave out "n".')
    messages, tools = fields.get("messages"), fields.get("tools", [])
    if not isinstance(messages, list) or not 0 < len(messages) <= MAX_MESSAGES:
        raise Refusal(400, f"The request must have 1 to {MAX_MESSAGES} messages.")
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise Refusal(400, "The request's tools must be a list of objects.")


def _refuse_provider_side(fields: dict[str, Any]) -> None:
    fix = "The policy allows that only with model.provider-tools: true."
    kinds = (
        kind for tool in fields.get("tools", []) for name, kind in tool.items() if name.casefold() == "type"
    )
    if fields.keys() & _PROVIDER_SIDE_FIELDS or any(kind not in _GUEST_SIDE_TOOLS for kind in kinds):
        raise Refusal(403, f"The request has tools that run at the provider. {fix}")
    if _links_out([fields["messages"], fields.get("system")]):
        raise Refusal(403, f"The request has content that the provider would fetch by URL. {fix}")


def _links_out(content: object, name: str = "") -> bool:
    """Servers differ in their kinds of block, so this goes by the names of fields, at any depth."""
    if isinstance(content, str):
        if name == "url" or name.endswith("_url"):
            return not content.startswith("data:")
        return name in _ATTACHMENT_FIELDS and "://" in content[:100]
    if isinstance(content, dict):
        # A tool call's own arguments are only text to the provider.
        skipped = "input" if content.get("type") == "tool_use" else None
        return any(_links_out(item, key.casefold()) for key, item in content.items() if key != skipped)
    return isinstance(content, list) and any(_links_out(item, name) for item in content)
