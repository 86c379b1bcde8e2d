ceiling:
  mode: workspace-write
  user: agent
  provider-tools: false
  deny: ["*.corp.example"]
  services: ["127.0.0.1:5433"]
  limits: {cpus: 8, memory: 16GiB, tokens: 5000000, egress: 20GiB, time: 2h}
project-hosts: ["*.mirror.example"]
retention: 90d
anchor: {bucket: acme-evidence, prefix: prod, retention: 365d, mode: compliance}
registries:
  maven:
    urls: [https://mirror.example/maven/]
    downloads: [https://files.mirror.example/maven/]
    login: {user: builds, env: MIRROR_PASSWORD}
    environment: {MAVEN_ARGS: --settings /etc/maven/mirror.xml}
    files: {/etc/maven/mirror.xml: <settings/>}
