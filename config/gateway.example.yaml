# vertex-gateway serve --config config/gateway.example.yaml
# Every setting is optional. docs/settings.md lists them all.

project: my-project
locations: [global, us, eu] # In order of preference. No request goes anywhere else.
labels: {service: vertex-gateway} # Billing labels, for Gemini, Claude and rerank.

models: # Changes here and to prices apply without a restart.
  gpt-4o: gemini-3.8-flash # Existing code runs as it is.
  gpt-5*:
    model: gemini-4-argon
    defaults: {reasoning_effort: low}
  smart:
    model: claude-opus-5-5
    targets:
      - {location: us, weight: 3}
      - {location: eu, weight: 1}
      - {location: global, priority: 1} # Only when both of those fail.
    fallbacks: [gemini-3.8-flash]

# Keep a secret out of this file with os.environ/NAME or ${NAME}.
# store: redis://:${REDIS_PASSWORD}@cache:6379
# files: {url: gs://my-project-gateway/files, secret: os.environ/FILES_SECRET} # Replicas need a shared place for files.

# `vertex-gateway keys new NAME` prints a key and the lines to put here. Changes apply without a restart.
# keys:
#   checkout:
#     digests: [sha256:...]
#     models: [gpt-*, smart]
#     requests_per_minute: 600
#     monthly_budget_usd: 200
#     team: shop
# teams:
#   shop: {monthly_budget_usd: 1000, labels: {cost-center: shop}}

# A workload can show a signed token in place of a key. docs/tokens.md also covers IAP, Kubernetes and OIDC.
# issuers:
#   google:
#     preset: google
#     audience: https://gateway.example.com
#     callers:
#       indexer: {allow: [indexer@my-project.iam.gserviceaccount.com], daily_budget_usd: 20}

# With keys or tokens, callers may use only what is listed of the gateway's own access to Google Cloud.
identity:
  gcs_read: [gs://my-project-media/public]

# A model that is newer than this release.
profiles:
  claude-opus-6: {like: claude-opus-5-6, max_output: 256000}
prices:
  claude-opus-6: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
