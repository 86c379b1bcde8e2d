// The plugin that puts the guest's own dsh under the host's oversight.
//
// dsh waits in a snapshot with no connection. SIGUSR2 tells it that a host is there.

import { mkdirSync } from 'node:fs'
import { createConnection } from 'node:net'
import { homedir } from 'node:os'
import { join } from 'node:path'

import { oversee } from './oversight.mjs'
import { reseed } from './runtime.mjs'

export const inject = ['sessions', 'subprocess', 'approval']

export function apply(ctx, config) {
  let taskEnv = {}

  // dsh hides each variable that is named like a secret from its commands, unless the spawn itself names it.
  const subprocess = Object.getPrototypeOf(ctx.subprocess)
  for (const method of ['spawn', 'spawnTerminal']) {
    const start = subprocess[method]
    subprocess[method] = function (spec) {
      return start.call(this, { ...spec, env: { ...taskEnv, ...spec.env } })
    }
  }

  function begin({ env }) {
    reseed()
    taskEnv = env
    Object.assign(process.env, env) // dsh looks programs up on its own PATH
    for (const name of ['.cache', '.local', '.npm']) mkdirSync(join(homedir(), name), { recursive: true })
  }

  const connect = oversee(ctx)
  process.on('SIGUSR2', () => connect(() => createConnection(config.socket), { begin }))

  ctx.provide('hostBridge', {})
}
