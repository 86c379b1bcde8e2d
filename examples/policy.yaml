# Try it:  taskcell policy check policy.yaml https://api.example.com/v1/users
# Use it:  SERVICE_TOKEN=... submit-task ... --policy policy.yaml
mode: workspace-write # or read-only, danger-full-access: file effects inside the guest only
enforcement: any # full accepts nothing but Firecracker under the jailer

network:
  default: deny # or ask
  rules: # a matching deny beats ask, and ask beats allow
    - {allow: api.example.com, methods: [GET], paths: ["/v1/**"]}
    - {deny: api.example.com, paths: ["/v1/admin/**"]}
    - {allow: "db.example:5432", to: "127.0.0.1:5433", phases: [agent, check]}
    - {ask: "*.example.org", approver: human}
    - {allow: "registry:pip"} # setup has it anyway; this opens it to the agent too

secrets:
  - {env: SERVICE_TOKEN, hosts: [api.example.com]}

tools:
  - {ask: bash, match: "git push*"}
  - {deny: read, match: ".env"}

limits:
  cpus: 2
  memory: 2GiB
  disk: 20GiB
  tokens: 2000000
  egress: 5GiB
