# mini-swe-agent in place of dsh:
#   submit-task -f mini-swe-agent.yaml "fix the failing test" --repo . --model openai/NAME --check "make test"
prepare: python3 -m venv /opt/mini && /opt/mini/bin/pip install -q --no-compile mini-swe-agent==2.4.6
command: >-
  MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=true
  /opt/mini/bin/mini --yolo --exit-immediately
  --model "${OPENAI_MODEL:+openai/}${ANTHROPIC_MODEL:+anthropic/}$TASKCELL_MODEL"
  --task "$(cat "$TASKCELL_PROMPT_FILE")"
