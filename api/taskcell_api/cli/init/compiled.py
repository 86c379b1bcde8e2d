"""Go and Rust projects. Setup downloads all that the checks will compile, since checks have no network."""

import re

from taskcell_api.cli.init.folder import Folder
from taskcell_api.cli.init.go_settings import go_settings
from taskcell_api.cli.init.stack import Stack
from taskcell_api.cli.init.versions import spelled, version_in

_DEBIANS_GO = (1, 19)
_DEBIANS_RUST = (1, 78)  # the least that `rustc-web` has been; Debian moves it on with its browsers
_NO_PRESET = (
    "{what} no built-in registry preset. List the hosts that `{command}` reaches under `hosts`, "
    "or define `registries.{preset}` in the operator's config.yaml."
)
_REDIRECTS = "A registry may redirect to another host. The result names each denied one: add it to `hosts`."


def go(folder: Folder) -> Stack | None:
    if not folder.has("go.mod", "go.work"):
        return None
    has_workspace = folder.has("go.work")
    stack = Stack("Go workspace" if has_workspace else "Go", "go", "golang-go gcc libc6-dev")
    stack.check = ["go test $(go list -m -f '{{.Dir}}/...')" if has_workspace else "go test ./..."]
    if (has_workspace or folder.has("go.sum", "*/go.sum")) and not folder.has("vendor/modules.txt"):
        stack.setup = ["go mod download"]
        _reach_modules(stack)
    line = re.search(r"^go +(\S+)", folder.text("go.work") + folder.text("go.mod"), re.MULTILINE)
    if line and (wanted := version_in(line[1])[:2]) > _DEBIANS_GO:
        stack.image = f"golang:{spelled(wanted)}"
        stack.why_image = f"it needs Go {spelled(wanted)}, and Debian has {spelled(_DEBIANS_GO)}"
    return stack


def _reach_modules(stack: Stack) -> None:
    settings = go_settings()
    stack.hosts, stack.env = settings.hosts, settings.env
    if settings.hosts:
        stack.advice.append("Go's hosts, and any GOPROXY, come from your own Go settings. Look them over.")
    else:
        stack.advice.append(_NO_PRESET.format(what="Go modules have", command=stack.setup[0], preset="go"))
    if settings.had_login:
        stack.advice.append("The login in your GOPROXY is left out, so tasks reach that proxy without one.")
    stack.advice.append(_REDIRECTS)


def rust(folder: Folder) -> Stack | None:
    if not folder.has("Cargo.toml"):
        return None
    manifest = folder.toml("Cargo.toml")
    has_workspace = "workspace" in manifest
    stack = Stack("Rust workspace" if has_workspace else "Rust", "cargo", "cargo-web gcc libc6-dev")
    stack.setup = ["cargo fetch --locked" if folder.has("Cargo.lock") else "cargo fetch"]
    stack.check = ["cargo test --offline --workspace" if has_workspace else "cargo test --offline"]
    has_dependencies = any(manifest.names(f"{kind}dependencies") for kind in ("", "dev-", "build-"))
    if has_dependencies or has_workspace:
        stack.advice = [
            _NO_PRESET.format(what="Cargo has", command="cargo fetch", preset="cargo"),
            _REDIRECTS,
        ]

    channel = folder.toml("rust-toolchain.toml").text("toolchain", "channel") or folder.text("rust-toolchain")
    least = manifest.text("package", "rust-version") or manifest.text("workspace", "package", "rust-version")
    if pinned := re.search(r"\b1\.[0-9]{1,4}(\.[0-9]{1,4})?\b", channel):
        stack.image, stack.why_image = f"rust:{pinned[0]}", f"it is pinned to Rust {pinned[0]}"
    elif version_in(least)[:2] > _DEBIANS_RUST:
        stack.image, stack.why_image = "rust:1", f"it needs Rust {least}, which Debian may not have"
    if "nightly" in channel or "beta" in channel:
        stack.advice.append("It is pinned to a nightly or beta Rust. Name an image that has that one.")
    return stack
