repository: https://forge.example/acme/app
branch: release
signers: keys.pem
setup: npm ci
checks: [npm test]
may_change: ["tests/snapshots/**"]
reruns: 1
isolation: firecracker
enforcement: full
up_to_date: true
