mode: read-only
enforcement: full
user: root
network:
  default: ask
  rules:
    - {allow: api.example.com, methods: [GET], paths: ["/v1/**"]}
    - {deny: api.example.com, paths: ["/v1/admin/**"]}
    - {allow: "db.example:5432", to: "127.0.0.1:5433", phases: [agent, check]}
    - {ask: "*.example.org", approver: human}
    - {allow: "registry:pip"}
secrets:
  - {env: SERVICE_TOKEN, hosts: [api.example.com], plaintext: true}
tools:
  - {ask: bash, match: "git push*"}
  - {deny: read, match: ".env"}
limits: {cpus: 4, memory: 4GiB, disk: 20GiB, tokens: 2000000, egress: 5GiB, time: 2h}
approvals: {timeout: 5m, ask: true}
model: {provider-tools: true}
paths: {footing: [ci/], protected: [deploy/, "!docs/AGENTS.md"]}
