"""How dsh is set up and started in a guest. Of a task, only its model's name goes into the snapshot."""

import json
from collections.abc import Mapping, Sequence
from importlib import resources

from taskcell.core.language_servers import LanguageServer
from taskcell.core.providers import Model
from taskcell.gateway.faults import ATTEMPTS
from taskcell.vm.guest import Command, Guest

RESIDENT = "dsh"
WORKSPACE = "/workspace"
PLACEHOLDER_KEY = "the-gateway-adds-the-key"
FOLDER = "/run/taskcell/harness"  # root's, so that the agent cannot edit it; profile.yml names it too
SESSIONS = "/home/agent/.dsh/sessions/--workspace--"  # profile.yml's root, and dsh's spelling of WORKSPACE

_HOME = "/run/taskcell/dsh"
GATEWAY = "http://127.0.0.1:7700"
KEY_VARIABLE = "TASKCELL_PLACEHOLDER_KEY"  # dsh hides from its tools whatever is named like a key
_SHIPPED = (".mjs", ".sh", ".yml")

COMMAND = Command(
    argv=[
        "/opt/taskcell/dsh/dsh",
        *("--profile", "sdk", "--patch", f"{FOLDER}/profile.yml", "--patch", f"{FOLDER}/host.yml"),
    ],
    cwd="/",  # the only working directory that follows the change of root
    env={
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": "/home/agent",  # for root too, until the task begins: /root is not writable before then
        "DSH_HOME": _HOME,
        "DSH_TELEMETRY_DISABLED": "1",
        "PKG_NATIVE_CACHE_PATH": _HOME,
        KEY_VARIABLE: PLACEHOLDER_KEY,
    },
    resident=RESIDENT,
)


def files(model: Model, patience: float) -> Mapping[str, bytes]:
    """What `FOLDER` holds, by name."""
    folder = resources.files("taskcell_guest") / "dsh"
    shipped = {file.name: file.read_bytes() for file in folder.iterdir() if file.name.endswith(_SHIPPED)}
    return {**shipped, "host.yml": json.dumps([model_row(model), *timeout_rows(patience)]).encode()}


async def offer_language_servers(guest: Guest, servers: Sequence[LanguageServer]) -> None:
    """Call it after the snapshot. lsp.mjs reads the file at each call, from the guest or from afar."""
    if servers:
        listed = json.dumps([server.model_dump() for server in servers])
        await guest.put(f"{FOLDER}/language-servers.json", listed.encode(), user="root")


def initialize_params(model: Model) -> Mapping[str, object]:
    provider = "deepseek-official" if model.provider.name == "deepseek" else model.provider.name
    return {"cwd": WORKSPACE, "provider": provider, "model": model.name}


def timeout_rows(patience: float) -> list[object]:
    """dsh's own defaults, scaled. A row's config is replaced whole, so the rest of it is restated."""
    second = round(1000 * patience)
    return [
        {"id": "bash-sandbox", "config": {"timeoutMs": 60 * second, "maxTimeoutMs": 600 * second}},
        {"id": "tool-fs-search", "config": {"timeoutMs": 30 * second, "sampleOverCapGlobResults": False}},
        {"id": "terminal-bash", "config": {"timeoutMs": 30 * second, "idleSilenceMs": 3 * second}},
        {"id": "tool-lsp", "config": {"patience": patience}},
    ]


def model_row(model: Model, gateway: str = GATEWAY) -> object:
    route: dict[str, object] = {
        "apiKeyEnv": KEY_VARIABLE,
        "baseURL": gateway,
        # The gateway keeps the time, and does the waiting between attempts. dsh only has to ask again
        # after a reply that broke off, until the gateway says that it has given up.
        "streamIdleTimeoutMs": 3_600_000,
        "retryPolicy": {
            "mode": "normal",
            "maxRetries": ATTEMPTS,
            "retryableCodes": ["TRANSPORT", "EMPTY_RESPONSE"],
            "backoff": {"initialDelayMs": 50, "maxDelayMs": 100},
        },
    }
    if model.provider.name == "deepseek":
        return {"id": "llm-deepseek", "config": route}
    # dsh's catalogue has the limits of the models that it knows. The defaults are for any other name.
    route["models"] = [{"id": model.name}]
    if model.provider.wire == "messages":
        route |= {"api": "anthropic-messages", "defaultContextWindow": 200_000, "defaultMaxTokens": 32_000}
    else:
        route |= {
            "api": "openai-completions",
            "baseURL": f"{gateway}/v1",
            "defaultContextWindow": 128_000,
            "defaultMaxTokens": 16_384,
            "compat": {"supportsStore": False, "supportsDeveloperRole": False},  # many servers have neither
        }
    return {"id": "llm-pi-ai", "config": {"providers": {model.provider.name: route}}}
