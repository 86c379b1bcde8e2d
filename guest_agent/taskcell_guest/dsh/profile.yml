# Patches dsh's `sdk` profile. The host adds a second patch, for the task's model and the guest's speed.

# Log upload, plugin inventory and telemetry.
- {id: session-log-deepseek, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}
- {id: session-telemetry-otel, disabled: true}
- {id: command-feedback, disabled: true}

# Web tools.
- {id: tool-web, disabled: true}
- {id: web-search-deepseek, disabled: true}
- {id: web-deepseek-api, disabled: true}
- {id: web-fetch-http, disabled: true}

# Account login, and installing plugins.
- {id: deepseek-account, disabled: true}
- {id: llm-deepseek-account, disabled: true}
- {id: plugin-manager, disabled: true}

# Plain JSON lines, on the scratch disk and not in memory.
- id: session-persistence-jsonl
  config: {root: /home/agent/.dsh/sessions, compression: none}

# A named runner is not probed. The probe allows five seconds, which an emulated guest can miss.
- id: sandbox
  config:
    runnerCommand: [/bin/sh, /run/taskcell/harness/confine.sh, "/usr/bin:/bin:/usr/local/bin"]
    runnerFailureSignatures: ["bwrap: "]

# Terminals, which dsh bundles but leaves off, and our own tool for language servers.
- insert:
    - {id: terminal, name: "@deepseek-ai/dsh-terminal"}
    - {id: terminal-bash, name: "@deepseek-ai/dsh-terminal-bash"}
    - {id: tool-terminal, name: "@deepseek-ai/dsh-tool-terminal"}
    - {id: tool-lsp, name: /run/taskcell/harness/lsp.mjs}

# A plugin that fails to load is only a warning, unless the agent loop needs a service of its.
- insert:
    - {id: host-bridge, name: /run/taskcell/harness/bridge.mjs, config: {socket: /run/taskcell/bridge.sock}}
- {id: agent-loop, inject: [hostBridge]}
# It keeps a reference to Math.random, which the bridge replaces.
- {id: llm-retry, inject: [hostBridge]}
# Else dsh would answer `initialize` on its way out.
- {id: sdk-jsonrpc-server, inject: [sdkAppStartup, loader, hostBridge]}
