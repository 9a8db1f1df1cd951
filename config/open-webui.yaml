# Settings for Open WebUI or LibreChat. docs/open-webui.md has their side.
#
#   vertex-gateway keys new open-webui    # The app gets the key, and the gateway its digest.
#   WEBUI_KEY_DIGEST=sha256:... GOOGLE_CLOUD_PROJECT=my-project vertex-gateway serve --config config/open-webui.yaml

models: # The names that these apps send unless they are told otherwise.
  dall-e-*: gemini-3.1-flash-image
  gpt-image-*: gemini-3.1-flash-image
  tts-1*: gemini-3.8-flash-tts
  whisper-1: gemini-3.5-transcribe
  text-embedding-3-small: # Open WebUI fills this in when you choose OpenAI's embeddings.
    model: gemini-embedding-2
    defaults: {dimensions: 1536, auto_truncate: true}
  # For LibreChat's web search. The ranking API is served only in global, and must be enabled: see docs/rerank.md.
  # jina-reranker-*: semantic-ranker-default-005

keys:
  open-webui:
    digests: [os.environ/WEBUI_KEY_DIGEST]
    list_chat_only: true # The model picker leaves out images, audio, embeddings, rankers and video.
    user_header: X-OpenWebUI-User-Email
    per_user:
      daily_budget_usd: 5
      requests_per_minute: 120 # Titles, tags, searches and each sentence that is read aloud count too.
    monthly_budget_usd: 1000 # For all users together.
