name: Coder token
description: Trades the job's identity for a Coder token that lives for some minutes, and exports CODER_URL and CODER_SESSION_TOKEN.
inputs:
  audience:
    description: The status.audience of the TokenExchange.
    required: true
  coder-url:
    description: The URL of Coder. It is needed only if the TokenExchange's config has no url.
    required: false
runs:
  using: composite
  steps:
  - shell: bash
    # The inputs go through variables, so that they stay text.
    env:
      AUDIENCE: ${{ inputs.audience }}
      GIVEN_CODER_URL: ${{ inputs.coder-url }}
    run: bash "$GITHUB_ACTION_PATH/trade.sh"
