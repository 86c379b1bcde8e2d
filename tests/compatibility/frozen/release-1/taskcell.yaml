image: node:22
prepare: apt-get update && apt-get install -y jq
setup: npm ci
check: [npm run lint, npm test]
junit: reports/*.xml
env:
  CI: true
  PATH: /workspace/node_modules/.bin:${image:PATH}
services: [postgres, redis]
hosts: [api.example.com, "*.cdn.example.com"]
devcontainer: .devcontainer/ci/devcontainer.json
