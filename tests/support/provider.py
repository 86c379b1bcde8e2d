"""The real plugin in a real dsh, joined by a plain pipe to the real relay and a fast-lane guest."""

import asyncio
import json
import os
import shutil
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

from taskcell.run.oversight.passes import Passes
from taskcell.run.sandbox import provider
from taskcell_api.scripted_model import Say, ScriptedModel
from tests.support.streams import listening
from tests.support.switches import switch_for
from tests.support.vms import request_for

_OFF = (
    *("session-log-deepseek", "plugin-package-inventory-deepseek", "session-telemetry-otel"),
    *("command-feedback", "tool-web", "web-search-deepseek", "web-deepseek-api", "web-fetch-http"),
    *("deepseek-account", "llm-deepseek-account", "plugin-manager"),
    *("subprocess", "sandbox", "fs-sandbox", "spill-local"),
)
_TERMINAL = ("dsh-terminal", "dsh-terminal-bash", "dsh-tool-terminal")


@asynccontextmanager
async def provider_host(launcher, images, **policy):
    """`command` leads to the relay, and `heard` is all that the host was sent."""
    run, heard, errors = switch_for(**policy), bytearray(), []
    async with AsyncExitStack() as undo:
        launched = await undo.enter_async_context(launcher.launch(request_for(images)))
        undo.push_async_callback(run.switch.close)
        vm = SimpleNamespace(guest=launched.guest, environment={**images.root.env, "A_TOKEN": "the-tasks"})
        context = SimpleNamespace(passes=Passes())
        stay = SimpleNamespace(context=context, vm=vm, journal=run.journal, switch=run.switch, visit=1)

        async def serve(stream):
            async def read(limit):
                data = await stream.read(limit)
                heard.extend(data)
                return data

            try:
                await provider.serve(SimpleNamespace(read=read, write=stream.write), stay)
            finally:
                stream.close()

        port = await undo.enter_async_context(listening(serve, errors))
        yield SimpleNamespace(
            command=[sys.executable, str(Path(__file__).with_name("provider_pipe.py")), str(port)],
            port=port,
            guest=launched.guest,
            journal=run.journal,
            switch=run.switch,
            heard=heard,
            errors=errors,
        )


@asynccontextmanager
async def laptop_dsh(executable, folder, command, *rows, mode="workspace-write", change=None):
    """`change` is given the copy of the plugin, before dsh starts."""
    workspace, plugin = folder / "project", folder / "dsh" / "profiles" / "taskcell-sandbox"
    workspace.mkdir(parents=True)
    shutil.copytree(str(resources.files("taskcell_api") / "dsh" / "plugin"), plugin)
    if change:
        change(plugin)
    config = {"command": command, "workspace": str(workspace)}
    patch = [
        *({"id": row, "disabled": True} for row in _OFF),
        {"insert": [{"id": "taskcell-sandbox", "name": str(plugin / "index.mjs"), "config": config}]},
        {"insert": [*({"id": name, "name": f"@deepseek-ai/{name}"} for name in _TERMINAL), *rows]},
        {"id": "agent-loop", "inject": ["taskcellSandbox"]},
        {"id": "sdk-jsonrpc-server", "inject": ["sdkAppStartup", "loader", "taskcellSandbox"]},
    ]
    (folder / "patch.yml").write_text(json.dumps(patch))
    with ScriptedModel([]) as scripted, (folder / "stderr").open("wb") as stderr:
        env = {
            **{name: os.environ[name] for name in ("PATH", "HOME")},
            "DSH_HOME": str(folder / "dsh"),
            "DSH_TELEMETRY_DISABLED": "1",
            "DSH_PERMISSION_MODE": mode,
            "DEEPSEEK_BASE_URL": scripted.url(),
            "DEEPSEEK_API_KEY": "not-a-key",
            "ONLY_ON_THE_LAPTOP": "yes",
        }
        process = await asyncio.create_subprocess_exec(
            *(executable, "--profile", "sdk", "--patch", folder / "patch.yml"),
            cwd=workspace,
            env=env,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=stderr,
            limit=2**26,
        )
        try:
            yield _Laptop(process, scripted, workspace, folder / "stderr")
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()


class _Laptop:
    def __init__(self, process, scripted, workspace, stderr):
        self.process, self.scripted, self.workspace, self.stderr = process, scripted, workspace, stderr
        self.events = []

    @property
    def ending(self):
        return json.dumps([event["data"] for event in self.events if event["type"] == "turn/end"])

    async def start(self):
        model = {"provider": "deepseek-official", "model": "deepseek-chat"}
        await self._request("initialize", cwd=str(self.workspace), **model)

    async def play(self, *calls):
        """The text of each call's result, after one turn of the scripted model."""
        self.scripted.extend([*calls, Say("Done.")])
        self.events.clear()
        await self._request("session/prompt", sessionId="s", contentBlocks=[{"type": "text", "text": "Go."}])
        await self._request("session/wait", sessionId="s")
        return [json.dumps(event["data"]) for event in self.events if event["type"] == "tool/result"]

    async def _request(self, method, **params):
        line = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        self.process.stdin.write(f"{line}\n".encode())
        while line := await self.process.stdout.readline():
            message = json.loads(line)
            if message.get("method") == "session.event":
                self.events.append(message["params"]["event"])
            elif message.get("id") == method:
                if "error" in message:
                    raise RuntimeError(message["error"]["message"])
                return
        raise EOFError(self.stderr.read_text())
