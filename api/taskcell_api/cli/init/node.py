"""Node projects, with npm, pnpm or yarn, and their workspaces."""

import re

from taskcell_api.cli.init.folder import Folder, Table
from taskcell_api.cli.init.stack import Stack
from taskcell_api.cli.init.versions import accepts, first_accepted, version_in

_DEBIANS = (18, 20, 4)
_IMAGES = [(major, 99, 99) for major in (22, 24, 20, 26, 18, 16)]
_PNPM_OF_LOCK = {5: "7", 6: "8"}
_LOCKED_ENGINE = re.compile(r"""engines"?: \{[^{}]{0,200}?\bnode"?: *["']?([^"',}\n]{1,200})""")
_ALIAS = re.compile(r"^ *(lts/([a-z]{1,20}|\*|-[0-9])|node|stable|latest)(?!\S)", re.MULTILINE)
_REGISTRY = '"$(npm config get registry)"'  # of the three, only npm is told of the host's


def node(folder: Folder) -> Stack | None:
    if not folder.has("package.json"):
        return None
    package = folder.json("package.json")
    tool, version = _tool(folder, package)
    has_workspaces = "workspaces" in package or folder.has("pnpm-workspace.yaml")
    stack = Stack(f"Node ({tool}{' workspaces' if has_workspaces else ''})", "npm", "nodejs npm")

    if tool == "npm":
        locked = folder.has("package-lock.json", "npm-shrinkwrap.json")
        stack.setup = ["npm ci" if locked else "npm install --no-package-lock"]
        everywhere = "npm run {} --workspaces --if-present"
    elif tool == "pnpm":
        stack.prepare = [f"npm install --global --force pnpm@{version}"]
        lock = "--frozen-lockfile" if folder.has("pnpm-lock.yaml") else "--no-lockfile"
        stack.setup = [f"pnpm install {lock} --registry {_REGISTRY}"]
        everywhere = "pnpm --recursive --if-present run {}"
    elif version_in(version) < (2,):
        stack.prepare = [f"npm install --global --force yarn@{version}"]
        stack.setup = [f"yarn install --frozen-lockfile --registry {_REGISTRY}"]
        # It downloads from the very URLs that its lock file has.
        named = re.findall(r'^ +resolved "https://([\w.-]+)/', folder.text("yarn.lock"), re.MULTILINE)
        stack.hosts = sorted(set(named))
        everywhere = "npm run {} --workspaces --if-present"  # yarn 1 fails on a workspace without the script
    else:
        stack.prepare = [f"npm install --global --force @yarnpkg/cli-dist@{version}"]
        stack.setup = [f"YARN_NPM_REGISTRY_SERVER={_REGISTRY} yarn install --immutable"]
        everywhere = "yarn workspaces foreach --all --topological run {}"

    members = _members(folder, package) if has_workspaces else []
    # One workspace's tests usually import what another builds.
    for script in ("build", "test") if has_workspaces else ("test",):
        if _has_script(package, script):
            stack.check.append(f"{tool} run {script}")
        elif any(_has_script(member, script) for member in members):
            stack.check.append(everywhere.format(script))
    if folder.has("bun.lock", "bun.lockb"):
        stack.advice.append("Bun's lock file is not used. For Bun, name an image that has it.")
    _choose_image(stack, folder, package)
    return stack


def _tool(folder: Folder, package: Table) -> tuple[str, str]:
    if named := re.match(r"(npm|pnpm|yarn)@([0-9][\w.-]*)", package.text("packageManager")):
        return named[1], named[2]
    if folder.has("pnpm-lock.yaml", "pnpm-workspace.yaml"):
        lock = version_in(folder.text("pnpm-lock.yaml")[:100]) or (9,)
        return "pnpm", _PNPM_OF_LOCK.get(lock[0], "10")
    if folder.has("yarn.lock"):
        return "yarn", "4" if "\n__metadata:" in folder.text("yarn.lock")[:1000] else "1"
    return "npm", ""


def _members(folder: Folder, package: Table) -> list[Table]:
    listed = re.findall(r"""^ *- *["']?([^"'\s#]+)""", folder.text("pnpm-workspace.yaml"), re.MULTILINE)
    patterns = [*listed, *(package.names("workspaces", "packages") or package.names("workspaces"))]
    # `**` would walk through node_modules.
    inside = (re.sub(r"\*+", "*", each) for each in patterns if each[:1] not in "!/" and ".." not in each)
    return [folder.json(name) for pattern in inside for name in folder.files(f"{pattern}/package.json")]


def _has_script(package: Table, name: str) -> bool:
    script = package.text("scripts", name)
    return bool(script.strip()) and "no test specified" not in script


def _choose_image(stack: Stack, folder: Folder, package: Table) -> None:
    pins = (folder.text(".nvmrc"), folder.text(".node-version"), package.text("volta", "node"))
    pin = next((each for each in map(str.lower, pins) if _ALIAS.search(each) or version_in(each)), "")
    if alias := _ALIAS.search(pin):
        tag = "latest" if not alias[2] else alias[2] if alias[2].isalpha() else "lts"
        stack.image, stack.why_image = f"node:{tag}", f"it is pinned to nvm's `{alias[1]}`"
        return
    pinned = version_in(pin)
    own = package.text("engines", "node")
    locks = folder.text("package-lock.json") + folder.text("pnpm-lock.yaml")
    ranges = {own, *_LOCKED_ENGINE.findall(locks)}
    if pinned and pinned[0] != _DEBIANS[0]:
        major, why = pinned[0], f"it is pinned to Node {pinned[0]}"
    elif not pinned and not all(accepts(each, _DEBIANS) for each in ranges):
        major = (first_accepted(ranges, _IMAGES) or first_accepted([own], _IMAGES) or _IMAGES[0])[0]
        why = "it, or a dependency, needs another Node"
    else:
        return
    stack.image, stack.why_image = f"node:{major}", f"{why}, and Debian has {_DEBIANS[0]}"
