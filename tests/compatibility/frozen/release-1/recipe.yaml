name: web-tools
base: node:22-bookworm
packages: [libpq-dev, jq]
commands: [npm install --global --prefix /opt/pnpm pnpm]
env:
  PATH: /opt/pnpm/bin:${image:PATH}
