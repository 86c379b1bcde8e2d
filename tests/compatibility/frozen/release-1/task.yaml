prompt: |
  Handle the empty case.
repo: https://forge.example/acme/app
ref: main
image: node:22-bookworm
env: {CI: true, RETRIES: 3}
services: [postgres, {name: api, run: ./serve, port: 8080, timeout: 2m}]
prepare: apt-get update && apt-get install -y jq
setup: npm ci
cache: refresh
check: [npm run lint, npm test]
may-change: tests/snapshots/**
known-failure: [test_flaky]
junit: reports/*.xml
reruns: 1
retries: 3
attempts: 2
model: openai/local
model-url: https://models.example/v1/
language-servers: [{name: ts, command: typescript-language-server --stdio, extensions: [.ts]}]
deliver: pr
target: release
draft: true
forge: gitea
author: Ada <ada@example.com>
timeout: 20m
policy: policy.yaml
allow: api.example.org:443
allow-project-hosts: true
never-ask: true
priority: 5
idempotency-key: nightly-1
detach: true
json: true
