# The provider server: an empty dsh profile, plus dsh's own local providers and the plugin that serves them.

- insert:
    - {id: session-projection, name: "@deepseek-ai/dsh-session-projection"}
    - {id: sandbox-policy, name: "@deepseek-ai/dsh-sandbox-policy", config: {mode: read-only, workspaceRoot: /workspace}}
    - {id: subprocess, name: "@deepseek-ai/dsh-subprocess-local"}
    - {id: fs-sandbox, name: "@deepseek-ai/dsh-fs-sandbox", config: {cwd: /workspace}}
    - id: sandbox
      name: "@deepseek-ai/dsh-sandbox-local"
      config:
        runnerCommand: [/bin/sh, /run/taskcell/provider/confine.sh, "/usr/bin:/bin:/usr/local/bin"]
        runnerFailureSignatures: ["bwrap: "]
    - {id: provider, name: /run/taskcell/provider/provider.mjs}
